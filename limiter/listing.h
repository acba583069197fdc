// This process as NVML lists it on one GPU. Drivers differ in whether that is
// under the PID that it knows itself by, or under its PID on the host.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "driver_types.h"

struct budget;

struct listing {
    _Atomic(nvmlDevice_t) device;
    // Set once NVML has been seen to follow this process's memory.
    _Atomic unsigned pid;
    bool searched;
};

struct process_list {
    bool valid;
    unsigned count;
    nvmlProcessInfo_v2_t *entries;
};

// These go round each making of a context, one at a time. The first context shows
// which entry is this process's. The second takes NULL if none was made, and
// returns what a process that it has just found held before.
struct process_list listing_before_context(struct budget *budget);
uint64_t listing_after_context(struct budget *budget, struct process_list before, CUcontext context);

bool listing_shows_memory(const struct budget *budget);
bool listing_own_memory(struct budget *budget, uint64_t *bytes);

// The GPU's free memory, for which no context is needed.
bool listing_free_memory(struct budget *budget, uint64_t *bytes);
