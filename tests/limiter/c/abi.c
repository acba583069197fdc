// Prints the constants and layouts that the limiter relies on. Built against
// NVIDIA's headers it also checks each declaration in the hook table.
#include <stddef.h>
#include <stdio.h>

#ifdef NVIDIA_HEADERS
#define __CUDA_API_VERSION_INTERNAL
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <nvml.h>

typedef CUresult CUDA;
typedef nvmlReturn_t NVML;
#define CALL(library, symbol, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), library parameters), #symbol);
#define HOOK(library, symbol, base, since, stream, parameters) CALL(library, symbol, parameters)
#include HOOKS
#define MEMORY_NOT_AVAILABLE NVML_VALUE_NOT_AVAILABLE
#define FIRST_VERSION_OF(structure) structure##_VERSION
#define nvmlProcessDetailList_t_VERSION nvmlProcessDetailList_v1
#define nvmlProcessesUtilizationInfo_t_VERSION nvmlProcessesUtilizationInfo_v1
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
    SHOW(offsetof(nvmlProcessInfo_v2_t, usedGpuMemory));
    SHOW(offsetof(nvmlProcessDetail_v1_t, pid));
    SHOW(offsetof(nvmlProcessUtilizationSample_t, pid));
    SHOW(offsetof(nvmlProcessUtilizationInfo_v1_t, pid));
    SHOW(offsetof(nvmlEncoderSessionInfo_t, pid));
    SHOW(offsetof(nvmlFBCSessionInfo_t, pid));
    SHOW(offsetof(nvmlProcessDetailList_t, numProcArrayEntries));
    SHOW(offsetof(nvmlProcessDetailList_t, procArray));
    SHOW(offsetof(nvmlProcessesUtilizationInfo_t, processSamplesCount));
    SHOW(offsetof(nvmlProcessesUtilizationInfo_t, procUtilArray));
    SHOW(FIRST_VERSION_OF(nvmlProcessDetailList_t));
    SHOW(FIRST_VERSION_OF(nvmlProcessesUtilizationInfo_t));
    SHOW(MEMORY_NOT_AVAILABLE);
    SHOW(sizeof(nvmlProcessInfo_v1_t));
    SHOW(sizeof(nvmlProcessInfo_v2_t));
    SHOW(sizeof(nvmlProcessDetail_v1_t));
    SHOW(sizeof(nvmlProcessUtilizationSample_t));
    SHOW(sizeof(nvmlProcessUtilizationInfo_v1_t));
    SHOW(sizeof(nvmlEncoderSessionInfo_t));
    SHOW(sizeof(nvmlFBCSessionInfo_t));
    SHOW(sizeof(nvmlMemory_t));
    SHOW(sizeof(nvmlMemory_v2_t));
    SHOW(sizeof(CUuuid));
    SHOW(sizeof(CUdeviceptr));
    SHOW(sizeof(CUdeviceptr_v1));
    SHOW(sizeof(CUmemGenericAllocationHandle));
    SHOW(sizeof(CUstreamCaptureMode));
    return 0;
}
