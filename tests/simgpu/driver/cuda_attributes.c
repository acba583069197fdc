// libcuda.so.1: what a device says of itself.
#include "cuda.h"

// An MPS client sees only its part of the multiprocessors.
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(device, &gpu));
    if (attribute != ATTRIBUTE_MULTIPROCESSOR_COUNT)
        return CUDA_ERROR_INVALID_VALUE;
    *value = (gpu->multiprocessors * mps_thread_percent() + 99) / 100;
    return CUDA_SUCCESS;
}
