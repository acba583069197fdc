"""The parameters and constants of the driver calls in use. selftest/test_headers.py holds them to NVIDIA's headers."""

from ctypes import Structure, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

P = c_void_p
CUDA: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (P,),
    "cuGetErrorName": (c_int, P),
    "cuDeviceGet": (P, c_int),
    "cuDeviceGetName": (P, c_int, c_int),
    "cuDeviceGetUuid": (P, c_int),
    "cuDeviceGetAttribute": (P, c_int, c_int),
    "cuDeviceTotalMem_v2": (P, c_int),
    "cuDevicePrimaryCtxRetain": (P, c_int),
    "cuCtxSetCurrent": (P,),
    "cuCtxGetCurrent": (P,),
    "cuCtxSynchronize": (),
    "cuMemGetInfo_v2": (P, P),
    "cuMemAlloc_v2": (P, c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemHostAlloc": (P, c_size_t, c_uint),
    "cuMemGetAllocationGranularity": (P, P, c_int),
    "cuMemcpyHtoD_v2": (c_uint64, P, c_size_t),
    "cuMemcpyHtoDAsync_v2": (c_uint64, P, c_size_t, P),
    "cuArrayCreate_v2": (P, P),
    "cuModuleLoadData": (P, P),
    "cuModuleLoadDataEx": (P, P, c_uint, P, P),
    "cuModuleGetFunction": (P, P, P),
    "cuModuleGetLoadingMode": (P,),
    "cuLibraryLoadData": (P, P, P, P, c_uint, P, P, c_uint),
    "cuLibraryGetKernel": (P, P, P),
    "cuKernelGetFunction": (P, P),
    "cuKernelGetName": (P, P),
    "cuFuncGetName": (P, P),
    "cuLaunchKernel": (P, *[c_uint] * 7, P, P, P),
    "cuStreamCreate": (P, c_uint),
    "cuStreamSynchronize": (P,),
    "cuStreamGetCtx": (P, P),
    "cuStreamIsCapturing": (P, P),
    "cuEventCreate": (P, c_uint),
    "cuEventRecord": (P, P),
    "cuEventQuery": (P,),
    "cuEventSynchronize": (P,),
    "cuEventElapsedTime": (P, P, P),
    "cuEventElapsedTime_v2": (P, P, P),
    "cuDeviceGetDevResource": (c_int, P, c_int),
    "cuDevSmResourceSplitByCount": (P, P, P, P, c_uint, c_uint),
    "cuDevResourceGenerateDesc": (P, P, c_uint),
    "cuGreenCtxCreate": (P, P, c_int, c_uint),
    "cuGreenCtxStreamCreate": (P, P, c_uint, c_int),
    "cuCtxFromGreenCtx": (P, P),
}
NVML: dict[str, tuple[Any, ...]] = {
    "nvmlInit_v2": (),
    "nvmlSystemGetDriverVersion": (P, c_uint),
    "nvmlDeviceGetHandleByUUID": (P, P),
    "nvmlDeviceGetComputeRunningProcesses_v3": (P, P, P),
}

CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_NOT_READY = 600
CUDA_ERROR_NOT_SUPPORTED = 801
CU_AD_FORMAT_FLOAT = 0x20
CU_DEV_RESOURCE_TYPE_SM = 1
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_GREEN_CTX_DEFAULT_STREAM = 1
CU_JIT_OPTIMIZATION_LEVEL = 7
CU_MEM_ALLOC_GRANULARITY_MINIMUM = 0
CU_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1
CU_MEM_ALLOCATION_TYPE_PINNED = 1
CU_MEM_LOCATION_TYPE_DEVICE = 1
CU_MODULE_LAZY_LOADING = 2
CU_STREAM_NON_BLOCKING = 1
NVML_ERROR_NOT_SUPPORTED = 3

# More than any version's CUdevResource, which the kit only passes on.
RESOURCE_BYTES = 1024


class ArrayDescriptor(Structure):
    c_name = "CUDA_ARRAY_DESCRIPTOR"
    _fields_ = (("Width", c_size_t), ("Height", c_size_t), ("Format", c_int), ("NumChannels", c_uint))


class Location(Structure):
    c_name = "CUmemLocation"
    _fields_ = (("type", c_int), ("id", c_int))


class AllocationProperties(Structure):
    c_name = "CUmemAllocationProp"
    _fields_ = (
        ("type", c_int),
        ("requestedHandleTypes", c_int),
        ("location", Location),
        ("win32HandleMetaData", P),
        ("allocFlags", c_uint64),
    )


class ProcessInfo(Structure):
    c_name = "nvmlProcessInfo_t"
    _fields_ = (("pid", c_uint), ("usedGpuMemory", c_uint64), ("gpuInstanceId", c_uint), ("computeInstanceId", c_uint))
