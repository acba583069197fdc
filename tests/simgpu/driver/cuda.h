// What the parts of libcuda.so.1 share.
#pragma once

#include "cuda_api.h"
#include "machine.h"

struct context {
    int device;
    _Atomic int retained;
};

// Sets *gpu to the GPU of a device number, or returns why there is none.
int gpu_of_device(int device, const struct sim_gpu **gpu);
int gpu_of_current_context(const struct sim_gpu **gpu);

void free_context_memory(CUcontext context);

#define TRY(call)                      \
    do {                               \
        int result_ = (call);          \
        if (result_ != CUDA_SUCCESS)   \
            return result_;            \
    } while (0)
