// Virtual memory management. Memory from cuMemCreate lives until its handle is
// released and its last mapping is gone.
#include "driver.h"
#include "allocations.h"

static CUresult record(CUresult result, struct holder *holder, enum holder_kind kind, const unsigned long long *key) {
    if (holder && result == CUDA_SUCCESS) {
        holder->kind = kind;
        holder->key = *key;
    }
    holder_settle(holder, result != CUDA_SUCCESS);
    return result;
}

// The properties name the device, or the host. No context need be current.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
    struct budget *budget = NULL;
    struct holder *holder = NULL;
    if (bytes && properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
        CUresult result = budget_of_device(properties->location.id, &budget);
        if (result != CUDA_SUCCESS)
            return result;
    }
    if (budget && !(holder = holder_charge(budget, (struct amount){.bytes = bytes}, bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record(REAL(cuMemCreate, handle, bytes, properties, flags), holder, HOLDER_HANDLE, handle);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    CUresult result = REAL(cuMemRetainAllocationHandle, handle, address);
    if (result != CUDA_SUCCESS)
        return result;
    struct holder *holder = holder_share(HOLDER_HANDLE, *handle);
    return record(result, holder ? holder : holder_share(HOLDER_MAPPING, (uintptr_t)address), HOLDER_HANDLE, handle);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    struct holder *holder = holder_take(HOLDER_HANDLE, handle);
    CUresult result = REAL(cuMemRelease, handle);
    holder_settle(holder, result == CUDA_SUCCESS);
    return result;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    struct holder *holder = holder_share(HOLDER_HANDLE, handle);
    if (holder)
        holder->length = bytes;
    return record(REAL(cuMemMap, pointer, bytes, offset, handle, flags), holder, HOLDER_MAPPING, &pointer);
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
    struct holder *mappings = holder_take_mappings(pointer, bytes);
    CUresult result = REAL(cuMemUnmap, pointer, bytes);
    holder_settle(mappings, result == CUDA_SUCCESS);
    return result;
}
