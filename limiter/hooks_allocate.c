// Allocations that are named by a pointer.
#include "driver.h"
#include "holdings.h"

// Charges the current GPU. *holder stays NULL where it has no limit.
static CUresult charge(uint64_t bytes, struct holder **holder) {
    struct budget *budget = NULL;
    *holder = NULL;
    CUresult result = budget_of_current_context(&budget);
    if (result != CUDA_SUCCESS || !budget || bytes == 0)
        return result;
    return (*holder = holder_charge(budget, bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// Stream-ordered memory belongs to a pool, and outlives the context.
enum owner { CONTEXT, POOL };

static CUresult record(CUresult result, struct holder *holder, const CUdeviceptr *pointer, enum owner owner) {
    if (!holder)
        return result;
    if (result == CUDA_SUCCESS) {
        holder->kind = HOLDER_POINTER;
        holder->key = *pointer;
        if (owner == CONTEXT)
            REAL(cuCtxGetCurrent, &holder->context);
    }
    holder_settle(holder, result != CUDA_SUCCESS);
    return result;
}

#define ALLOCATE(owner, symbol, ...)                                                                     \
    ({                                                                                                   \
        struct holder *holder;                                                                           \
        CUresult charged = charge(bytes, &holder);                                                       \
        charged != CUDA_SUCCESS ? charged : record(REAL(symbol, __VA_ARGS__), holder, pointer, owner);   \
    })

#define FREE(symbol, ...)                                             \
    ({                                                                \
        struct holder *holder = holder_take(HOLDER_POINTER, pointer); \
        CUresult result = REAL(symbol, __VA_ARGS__);                  \
        holder_settle(holder, result == CUDA_SUCCESS);                \
        result;                                                       \
    })

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
    return ALLOCATE(CONTEXT, cuMemAlloc_v2, pointer, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
    return ALLOCATE(CONTEXT, cuMemAllocManaged, pointer, bytes, flags);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    return ALLOCATE(POOL, cuMemAllocAsync, pointer, bytes, stream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    return ALLOCATE(POOL, cuMemAllocAsync_ptsz, pointer, bytes, stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
    return ALLOCATE(POOL, cuMemAllocFromPoolAsync, pointer, bytes, pool, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
    return ALLOCATE(POOL, cuMemAllocFromPoolAsync_ptsz, pointer, bytes, pool, stream);
}

// The driver chooses the pitch, so the padding is charged after the call.
CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    size_t bytes;
    if (__builtin_mul_overflow(width, height, &bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct holder *holder;
    CUresult result = charge(bytes, &holder);
    if (result != CUDA_SUCCESS)
        return result;
    result = REAL(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
    if (result == CUDA_SUCCESS && holder && *pitch > width && !holder_charge_more(holder, (*pitch - width) * height)) {
        REAL(cuMemFree_v2, *pointer);
        *pointer = 0;
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    return record(result, holder, pointer, CONTEXT);
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
    return FREE(cuMemFree_v2, pointer);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    return FREE(cuMemFreeAsync, pointer, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
    return FREE(cuMemFreeAsync_ptsz, pointer, stream);
}
