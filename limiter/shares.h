// What this process may use: the shares that kerf-node mounted into the
// container or, where there are none, the limits in the environment.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_DEVICES = 64, UUID_SIZE = 96 };

struct share {
    uint64_t memory;
    const char *state_path;
};

// Reads the limits, once. On false the reason has been reported.
bool shares_load(void);

// Yields the shares on one GPU, one for each call, from *cursor = 0 on. index
// is the N of CUDA_DEVICE_MEMORY_LIMIT_N.
bool shares_next(const char *uuid, unsigned index, unsigned *cursor, struct share *share);
