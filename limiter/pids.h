// Tells which of NVML's PIDs are this container's processes, and what they are
// called inside it. Each process says so with a lock far past the end of the
// state file, whose offset holds both PIDs. It needs no room in the file, and
// goes when the process ends.
#pragma once

#include "budget.h"

// More entries than any list of NVML's has.
enum { MOST_LISTED = 32768 };

void pids_publish(const struct budget *budget, unsigned listed_pid);

// Replaces the PID at offset in each entry by the container's, and drops the
// entries of all other processes. Returns how many are left.
unsigned pids_filter(const struct budget *budget, void *entries, unsigned count, size_t size, size_t offset);

// Returns the one of NVML's PIDs that is the container's process pid, or 0.
unsigned pids_listed_as(const struct budget *budget, const unsigned *listed, unsigned count, unsigned pid);
