// Linear memory that a context owns.
#include "driver.h"
#include "allocations.h"
#include "report.h"

static CUresult record(CUresult result, struct holder *holder, const CUdeviceptr *pointer) {
    if (result == CUDA_SUCCESS)
        holder_file_in_context(holder, HOLDER_POINTER, *pointer);
    else
        holder_settle(holder, true);
    return result;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
    struct holder *holder;
    CUresult result = holder_charge_current(bytes, &holder);
    return result ? result : record(REAL(cuMemAlloc_v2, pointer, bytes), holder, pointer);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
    struct holder *holder;
    CUresult result = holder_charge_current(bytes, &holder);
    return result ? result : record(REAL(cuMemAllocManaged, pointer, bytes, flags), holder, pointer);
}

// The driver chooses the pitch, so the padding is charged after the call.
CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    size_t bytes;
    if (__builtin_mul_overflow(width, height, &bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct holder *holder;
    CUresult result = holder_charge_current(bytes, &holder);
    if (result != CUDA_SUCCESS)
        return result;
    result = REAL(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
    if (result == CUDA_SUCCESS && holder && *pitch > width && !holder_charge_more(holder, (*pitch - width) * height)) {
        REAL(cuMemFree_v2, *pointer);
        *pointer = 0;
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    return record(result, holder, pointer);
}

#define FREE(symbol, ...)                                             \
    ({                                                                \
        struct holder *holder = holder_take(HOLDER_POINTER, pointer); \
        CUresult result = REAL(symbol, __VA_ARGS__);                  \
        holder_settle(holder, result == CUDA_SUCCESS);                \
        result;                                                       \
    })

CUresult cuMemFree_v2(CUdeviceptr pointer) {
    return FREE(cuMemFree_v2, pointer);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    return FREE(cuMemFreeAsync, pointer, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
    return FREE(cuMemFreeAsync_ptsz, pointer, stream);
}

// The 32-bit calls from before CUDA 3.2 are refused on a GPU with a limit.
static CUresult refuse_if_limited(const char *symbol) {
    struct budget *budget = NULL;
    CUresult result = budget_of_current_context(&budget);
    if (budget)
        report("%s from before CUDA 3.2 can't be used on a shared GPU; use %s_v2", symbol, symbol);
    return budget ? CUDA_ERROR_NOT_SUPPORTED : result;
}

#define OBSOLETE(symbol, ...) (refuse_if_limited(#symbol) ?: REAL(symbol, __VA_ARGS__))

CUresult cuMemAlloc(CUdeviceptr_v1 *pointer, unsigned bytes) {
    return OBSOLETE(cuMemAlloc, pointer, bytes);
}

CUresult cuMemAllocPitch(CUdeviceptr_v1 *pointer, unsigned *pitch, unsigned width, unsigned height, unsigned element) {
    return OBSOLETE(cuMemAllocPitch, pointer, pitch, width, height, element);
}

CUresult cuArrayCreate(CUarray *array, const CUDA_ARRAY_DESCRIPTOR_v1 *shape) {
    return OBSOLETE(cuArrayCreate, array, shape);
}

CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR_v1 *shape) {
    return OBSOLETE(cuArray3DCreate, array, shape);
}
