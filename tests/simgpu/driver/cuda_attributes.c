// libcuda.so.1: what a device says of itself.
#include <stdio.h>

#include "cuda.h"

enum { ATTRIBUTE_CAPABILITY_MAJOR = 75, ATTRIBUTE_CAPABILITY_MINOR };

// What a T4 says. The simulator's work doesn't depend on these, but frameworks
// ask for them before they list a GPU.
static const struct {
    int attribute, value;
    const char *meaning;
} fixed[] = {
    {1, 1024, "threads in a block"},
    {2, 1024, "block width"},
    {3, 1024, "block height"},
    {4, 64, "block depth"},
    {5, 2147483647, "grid width"},
    {6, 65535, "grid height"},
    {7, 65535, "grid depth"},
    {8, 49152, "shared memory of a block"},
    {10, 32, "threads in a warp"},
    {12, 65536, "registers of a block"},
    {13, 1590000, "clock in kHz"},
    {32, 1, "ECC"},
    {36, 5001000, "memory clock in kHz"},
    {37, 256, "memory bus width"},
    {38, 4194304, "L2 cache"},
    {39, 1024, "threads on a multiprocessor"},
    {81, 65536, "shared memory of a multiprocessor"},
    {82, 65536, "registers of a multiprocessor"},
    {97, 65536, "shared memory that a block may opt in to"},
};

static int card_of_device(int device, const struct sim_gpu **gpu, const struct sim_gpu **card) {
    TRY(gpu_of_device(device, gpu));
    *card = (*gpu)->parent ? (*gpu)->parent : *gpu;
    return CUDA_SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const struct sim_gpu *gpu, *card;
    TRY(card_of_device(device, &gpu, &card));
    switch (attribute) {
    case ATTRIBUTE_MULTIPROCESSOR_COUNT:
        // An MPS client sees only its part of them.
        *value = (gpu->multiprocessors * mps_thread_percent() + 99) / 100;
        return CUDA_SUCCESS;
    case ATTRIBUTE_CAPABILITY_MAJOR:
        *value = card->major_capability;
        return CUDA_SUCCESS;
    case ATTRIBUTE_CAPABILITY_MINOR:
        *value = card->minor_capability;
        return CUDA_SUCCESS;
    }
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++) {
        if (fixed[i].attribute == attribute) {
            *value = fixed[i].value;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

EXPORT int cuDeviceGetPCIBusId(char *text, int size, int device) {
    const struct sim_gpu *gpu, *card;
    TRY(card_of_device(device, &gpu, &card));
    snprintf(text, (size_t)size, "%s", card->bus_id);
    return CUDA_SUCCESS;
}
