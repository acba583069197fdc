// Linear memory that a context owns.
#include "allocations.h"
#include "driver.h"
#include "pages.h"
#include "report.h"

struct allocation {
    uint64_t bytes;
    bool managed;
    struct budget *budget;
    struct holder *holder;
};

// Whole pages are charged before the call. Whether a small allocation needs a
// new page is known only from its address.
static CUresult begin(struct allocation *allocation) {
    CUresult result = budget_of_current_context(&allocation->budget);
    if (result != CUDA_SUCCESS || !allocation->budget)
        return result;
    if (shares_a_page(allocation->bytes))
        allocation->holder = holder_expect(allocation->budget, GPU_PAGE);
    else
        allocation->holder = holder_charge(allocation->budget, pages_for(allocation->bytes, allocation->managed), allocation->bytes);
    return allocation->holder ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult end(struct allocation *allocation, CUresult result, CUdeviceptr *pointer) {
    struct holder *holder = allocation->holder;
    if (result != CUDA_SUCCESS || !allocation->budget) {
        holder_settle(holder, true);
        return result;
    }
    if (holder && (holder->charge || holder_admit(holder, *pointer, allocation->bytes, allocation->managed))) {
        holder_file_in_context(holder, HOLDER_POINTER, *pointer);
        return CUDA_SUCCESS;
    }
    REAL(cuMemFree_v2, *pointer);
    *pointer = 0;
    holder_settle(holder, true);
    usage_read(allocation->budget);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
    struct allocation allocation = {.bytes = bytes};
    return begin(&allocation) ?: end(&allocation, REAL(cuMemAlloc_v2, pointer, bytes), pointer);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
    struct allocation allocation = {.bytes = bytes, .managed = true};
    return begin(&allocation) ?: end(&allocation, REAL(cuMemAllocManaged, pointer, bytes, flags), pointer);
}

// The driver chooses the pitch. If it is not the usual one, the charge is made anew.
CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    struct allocation allocation = {.bytes = saturating_multiply(round_up(width, GPU_BLOCK), height)};
    CUresult result = begin(&allocation);
    if (result != CUDA_SUCCESS)
        return result;
    result = REAL(cuMemAllocPitch_v2, pointer, pitch, width, height, element);
    if (result == CUDA_SUCCESS && allocation.holder && *pitch * height != allocation.bytes) {
        struct holder *wrong = allocation.holder;
        allocation.bytes = *pitch * height;
        allocation.holder = holder_expect(allocation.budget, allocation.bytes + GPU_PAGE);
        holder_settle(wrong, true);
    }
    return end(&allocation, result, pointer);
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
