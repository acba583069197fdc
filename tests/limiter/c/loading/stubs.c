// Exports the driver's names, and loads the driver from FOLDER at the first call,
// as TensorFlow and jaxlib do.
#include <dlfcn.h>
#include <stdint.h>
#include <stddef.h>

#define STUB(library, missing, name, parameters, ...)                        \
    int name parameters {                                                    \
        static int(*real) parameters;                                        \
        void *handle = real ? NULL : dlopen(FOLDER library, RTLD_LAZY);      \
        if (handle)                                                          \
            real = dlsym(handle, #name);                                     \
        return real ? real(__VA_ARGS__) : missing;                           \
    }
#define CUDA(...) STUB("libcuda.so.1", 303, __VA_ARGS__)
#define NVML(...) STUB("libnvidia-ml.so.1", 12, __VA_ARGS__)

CUDA(cuInit, (unsigned flags), flags)
CUDA(cuDevicePrimaryCtxRetain, (void **context, int device), context, device)
CUDA(cuCtxSetCurrent, (void *context), context)
CUDA(cuMemAlloc_v2, (uint64_t *pointer, size_t bytes), pointer, bytes)
NVML(nvmlInit_v2, (void))
NVML(nvmlDeviceGetHandleByIndex_v2, (int index, void **device), index, device)
NVML(nvmlDeviceGetMemoryInfo, (void *device, uint64_t memory[3]), device, memory)
