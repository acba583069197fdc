// The start of CUDA, and contexts: each takes memory, and frees its own at its end.
#include "driver.h"
#include "allocations.h"
#include "kernels.h"
#include "monitor.h"
#include "mps.h"
#include "overhead.h"

static CUcontext _Atomic primary_contexts[MAX_DEVICES];

// An unreadable limit must never mean no limit.
CUresult cuInit(unsigned flags) {
    if (!budget_limits_readable())
        return CUDA_ERROR_INVALID_VALUE;
    return mps_prepare_client() ? REAL(cuInit, flags) : CUDA_ERROR_MPS_CONNECTION_FAILED;
}

// A context of known size is charged before it is made. The first is measured.
struct creation {
    struct budget *budget;
    struct holder *holder;
    struct measurement measurement;
};

static CUresult begin_creation(struct creation *creation, CUdevice device) {
    uint64_t bytes;
    creation->budget = NULL;
    creation->holder = NULL;
    CUresult result = budget_of_device(device, &creation->budget);
    if (result != CUDA_SUCCESS)
        return result;
    if (!creation->budget || !overhead_of_context(creation->budget, &bytes)) {
        overhead_begin(&creation->measurement, creation->budget, true);
        return CUDA_SUCCESS;
    }
    return (creation->holder = holder_charge(creation->budget, bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// Returns false if the context was made but doesn't fit.
static bool end_creation(struct creation *creation, CUresult result, const CUcontext *context) {
    struct holder *holder = creation->holder;
    if (!holder) {
        uint64_t bytes = result == CUDA_SUCCESS ? overhead_read(&creation->measurement) : 0;
        holder = bytes ? holder_charge(creation->budget, bytes) : NULL;
        overhead_end(&creation->measurement);
        if (bytes && !holder)
            return false;
    }
    if (holder && result == CUDA_SUCCESS) {
        holder->kind = HOLDER_CODE;
        holder->key = (uintptr_t)(holder->context = *context);
    }
    holder_settle(holder, result != CUDA_SUCCESS);
    return true;
}

#define CREATE(undo, symbol, ...)                                          \
    ({                                                                     \
        struct creation creation;                                          \
        CUresult created = begin_creation(&creation, device);              \
        if (created == CUDA_SUCCESS) {                                     \
            created = REAL(symbol, __VA_ARGS__);                           \
            if (!end_creation(&creation, created, context)) {              \
                undo;                                                      \
                *context = NULL;                                           \
                created = CUDA_ERROR_OUT_OF_MEMORY;                        \
            }                                                              \
        }                                                                  \
        created;                                                           \
    })

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    return CREATE(REAL(cuCtxDestroy_v2, *context), cuCtxCreate, context, flags, device);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    return CREATE(REAL(cuCtxDestroy_v2, *context), cuCtxCreate_v2, context, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count, unsigned flags, CUdevice device) {
    return CREATE(REAL(cuCtxDestroy_v2, *context), cuCtxCreate_v3, context, affinities, count, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
    return CREATE(REAL(cuCtxDestroy_v2, *context), cuCtxCreate_v4, context, parameters, flags, device);
}

static bool primary_is_active(CUdevice device) {
    unsigned flags;
    int active = 1;
    REAL(cuDevicePrimaryCtxGetState, device, &flags, &active);
    return active;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult result = primary_is_active(device)
                          ? REAL(cuDevicePrimaryCtxRetain, context, device)
                          : CREATE(REAL(cuDevicePrimaryCtxRelease_v2, device), cuDevicePrimaryCtxRetain, context, device);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES)
        primary_contexts[device] = *context;
    return result;
}

// The limiter's events die with a context, so they are dropped first.
#define DESTROY(symbol)                                      \
    monitor_drop_context(context);                           \
    kernels_forget((struct origin){.context = context});     \
    struct holder *owned = holder_take_context(context);     \
    CUresult result = REAL(symbol, context);                 \
    holder_settle(owned, result == CUDA_SUCCESS);            \
    return result

CUresult cuCtxDestroy(CUcontext context) {
    DESTROY(cuCtxDestroy);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    DESTROY(cuCtxDestroy_v2);
}

// A reset ends the primary context. Of releases, only the last does.
#define END_PRIMARY(symbol, always)                                                                \
    CUcontext context = device >= 0 && device < MAX_DEVICES ? primary_contexts[device] : NULL;     \
    monitor_drop_context(context);                                                                 \
    CUresult result = REAL(symbol, device);                                                        \
    if (result == CUDA_SUCCESS && (always || !primary_is_active(device))) {                        \
        kernels_forget((struct origin){.context = context});                                       \
        holder_settle(holder_take_context(context), true);                                         \
    }                                                                                              \
    return result

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    END_PRIMARY(cuDevicePrimaryCtxRelease, false);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    END_PRIMARY(cuDevicePrimaryCtxRelease_v2, false);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    END_PRIMARY(cuDevicePrimaryCtxReset, true);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    END_PRIMARY(cuDevicePrimaryCtxReset_v2, true);
}
