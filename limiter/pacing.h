// Holds each launch until the share may use the GPU, and charges it.
#pragma once

#include "meter.h"

struct launch {
    struct meter *meter;
    struct bracket *bracket;
    CUstream stream;
    // What the reservation was charged.
    uint64_t charged;
};

// work is the function or the graph, and shape tells its launches apart.
void pacing_before(struct launch *launch, void *work, bool is_kernel, uint64_t shape, CUstream stream);
void pacing_after(const struct launch *launch, CUresult result);
