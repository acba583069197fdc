// Tells NCCL's kernels from all others. They spin until their peers arrive, so
// holding one back would stall the rest, and charging the spin would feed that
// stall back.
#pragma once

#include "handle_table.h"

// Takes a CUfunction or a CUkernel. Only the first call for a handle that no
// lookup has named takes a lock.
bool is_collective(void *function_or_kernel);

// Takes plain and mangled names.
bool is_collective_name(const char *name);

// The lookups say what they know, since libcuda 535 can't name a handle.
void collectives_note(void *function_or_kernel, bool collective, struct origin origin);

// Passes on what is known of a kernel to the function that it has become.
void collectives_inherit(void *function, void *kernel, struct origin origin);

void collectives_forget(struct origin ended);
