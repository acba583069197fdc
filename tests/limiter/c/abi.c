// Prints the constants and layouts that the limiter relies on. Built against
// NVIDIA's headers it also checks each declaration in the hook table.
#include <stddef.h>
#include <stdio.h>

#ifdef NVIDIA_HEADERS
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <nvml.h>

typedef CUresult CUDA;
typedef nvmlReturn_t NVML;
#define CALL(library, symbol, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), library parameters), #symbol);
#define HOOK(library, symbol, base, since, stream, parameters) CALL(library, symbol, parameters)
#include HOOKS
#else
#include "driver_types.h"
#endif

#define SHOW(expression) printf("%s %lld\n", #expression, (long long)(expression))

int main(void) {
#include CONSTANTS
    SHOW((size_t)CU_STREAM_PER_THREAD);
    SHOW(offsetof(CUmemAllocationProp, location.id));
    SHOW(offsetof(CUmemPoolProps, location.id));
    SHOW(offsetof(CUlaunchConfig, blockDimX));
    SHOW(offsetof(CUlaunchConfig, hStream));
    SHOW(offsetof(CUgraphNodeParams, type));
    SHOW(offsetof(CUDA_ARRAY_DESCRIPTOR, NumChannels));
    SHOW(offsetof(CUDA_ARRAY3D_DESCRIPTOR, Depth));
    SHOW(offsetof(CUDA_ARRAY3D_DESCRIPTOR, Flags));
    SHOW(offsetof(nvmlMemory_t, free));
    SHOW(offsetof(nvmlMemory_v2_t, reserved));
    SHOW(offsetof(nvmlMemory_v2_t, used));
    SHOW(sizeof(nvmlMemory_t));
    SHOW(sizeof(nvmlMemory_v2_t));
    SHOW(sizeof(CUuuid));
    SHOW(sizeof(CUdeviceptr));
    SHOW(sizeof(CUdeviceptr_v1));
    SHOW(sizeof(CUmemGenericAllocationHandle));
    SHOW(sizeof(CUstreamCaptureMode));
    return 0;
}
