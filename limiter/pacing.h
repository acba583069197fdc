// Holds each launch until the share may use the GPU, and has it timed.
#pragma once

#include "meter.h"

struct launch {
    struct meter *meter;
    struct timed_launch *timed;
    CUstream stream;
    // What the reservation was charged in advance.
    uint64_t advance;
};

// work is the function or the graph, and shape tells its launches apart.
void pacing_before(struct launch *launch, void *work, bool is_kernel, uint64_t shape, CUstream stream);
void pacing_after(const struct launch *launch, CUresult result);
