// The start of CUDA, and the ends of contexts, which free their memory.
#include "driver.h"
#include "holdings.h"
#include "shares.h"

static CUcontext _Atomic primary_contexts[MAX_DEVICES];

// An unreadable limit must never mean no limit.
CUresult cuInit(unsigned flags) {
    return budget_limits_readable() ? REAL(cuInit, flags) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    struct holder *owned = holder_take_context(context);
    CUresult result = REAL(cuCtxDestroy_v2, context);
    holder_settle(owned, result == CUDA_SUCCESS);
    return result;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult result = REAL(cuDevicePrimaryCtxRetain, context, device);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES)
        primary_contexts[device] = *context;
    return result;
}

static CUresult refund_primary(CUresult result, CUdevice device) {
    if (result == CUDA_SUCCESS && device < MAX_DEVICES)
        holder_settle(holder_take_context(primary_contexts[device]), true);
    return result;
}

// Only the last release ends the context.
static CUresult refund_primary_if_ended(CUresult result, CUdevice device) {
    unsigned flags;
    int active = 1;
    if (result == CUDA_SUCCESS)
        REAL(cuDevicePrimaryCtxGetState, device, &flags, &active);
    return active ? result : refund_primary(result, device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return refund_primary_if_ended(REAL(cuDevicePrimaryCtxRelease, device), device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    return refund_primary_if_ended(REAL(cuDevicePrimaryCtxRelease_v2, device), device);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    return refund_primary(REAL(cuDevicePrimaryCtxReset, device), device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    return refund_primary(REAL(cuDevicePrimaryCtxReset_v2, device), device);
}
