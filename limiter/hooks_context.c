// The start of CUDA, and contexts: each takes memory, and frees its own at its end.
#include <pthread.h>

#include "allocations.h"
#include "driver.h"
#include "kernels.h"
#include "monitor.h"
#include "mps.h"
#include "overhead.h"
#include "process_lock.h"

static CUcontext _Atomic primary_contexts[MAX_DEVICES];

// An unreadable limit must never mean no limit.
CUresult cuInit(unsigned flags) {
    if (!budget_limits_readable())
        return CUDA_ERROR_INVALID_VALUE;
    return mps_prepare_client() ? REAL(cuInit, flags) : CUDA_ERROR_MPS_CONNECTION_FAILED;
}

// One GPU's contexts are made one at a time, so that each has its own measurement.
// A profiler's callback may ask for a context inside the making of one.
#define UNLOCKED {[0 ... MAX_DEVICES - 1] = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP}
static struct device_locks {
    pthread_mutex_t of[MAX_DEVICES];
} creating = {UNLOCKED};

static void unlock_in_child(void) {
    creating = (struct device_locks){UNLOCKED};
}

RESET_ON_FORK(unlock_in_child)

// A call that makes a context, with the arguments of all its variants.
struct request {
    CUresult (*make)(const struct request *request);
    CUcontext *context;
    CUdevice device;
    unsigned flags;
    void *parameters;
    int count;
};

static bool primary_is_active(CUdevice device) {
    unsigned flags;
    int active = 1;
    REAL(cuDevicePrimaryCtxGetState, device, &flags, &active);
    return active;
}

static CUresult retain_primary(const struct request *request) {
    return REAL(cuDevicePrimaryCtxRetain, request->context, request->device);
}

static void undo(const struct request *request, struct budget *budget) {
    struct measurement measurement;
    overhead_before_release(&measurement, budget);
    if (request->make == retain_primary)
        REAL(cuDevicePrimaryCtxRelease_v2, request->device);
    else
        REAL(cuCtxDestroy_v2, *request->context);
    *request->context = NULL;
    overhead_after_release(&measurement);
}

static CUresult create_and_charge(const struct request *request, struct budget *budget) {
    struct context_creation creation = {.budget = budget};
    while (overhead_before_context(&creation)) {
        CUresult result = request->make(request);
        enum context_verdict verdict = overhead_after_context(&creation, result == CUDA_SUCCESS ? *request->context : NULL);
        if (verdict == CONTEXT_KEEP)
            return result;
        undo(request, budget);
        if (verdict == CONTEXT_REFUSE)
            break;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult create(struct request request) {
    struct budget *budget = NULL;
    CUresult result = budget_of_device(request.device, &budget);
    if (result != CUDA_SUCCESS || !budget)
        return result ?: request.make(&request);
    pthread_mutex_lock(&creating.of[request.device]);
    bool exists = request.make == retain_primary && primary_is_active(request.device);
    result = exists ? request.make(&request) : create_and_charge(&request, budget);
    pthread_mutex_unlock(&creating.of[request.device]);
    return result;
}

static CUresult make_v1(const struct request *request) {
    return REAL(cuCtxCreate, request->context, request->flags, request->device);
}

static CUresult make_v2(const struct request *request) {
    return REAL(cuCtxCreate_v2, request->context, request->flags, request->device);
}

static CUresult make_v3(const struct request *request) {
    return REAL(cuCtxCreate_v3, request->context, request->parameters, request->count, request->flags, request->device);
}

static CUresult make_v4(const struct request *request) {
    return REAL(cuCtxCreate_v4, request->context, request->parameters, request->flags, request->device);
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    return create((struct request){make_v1, context, device, flags, NULL, 0});
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    return create((struct request){make_v2, context, device, flags, NULL, 0});
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count, unsigned flags, CUdevice device) {
    return create((struct request){make_v3, context, device, flags, affinities, count});
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
    return create((struct request){make_v4, context, device, flags, parameters, 0});
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult result = create((struct request){retain_primary, context, device, 0, NULL, 0});
    if (result == CUDA_SUCCESS)
        primary_contexts[device] = *context;
    return result;
}

#define DESTROY(symbol)                                                  \
    bool paused = monitor_before_context_ends(context);                  \
    kernels_forget((struct origin){.context = context});                 \
    struct holder *owned = holder_take_context(context);                 \
    CUresult result = REAL(symbol, context);                             \
    monitor_after_context_ends(paused, context, result == CUDA_SUCCESS); \
    holder_settle(owned, result == CUDA_SUCCESS);                        \
    usage_read_all();                                                    \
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
    bool paused = monitor_before_context_ends(context);                                            \
    CUresult result = REAL(symbol, device);                                                        \
    bool ended = result == CUDA_SUCCESS && (always || !primary_is_active(device));                 \
    monitor_after_context_ends(paused, context, ended);                                            \
    if (ended) {                                                                                   \
        kernels_forget((struct origin){.context = context});                                       \
        holder_settle(holder_take_context(context), true);                                         \
        usage_read_all();                                                                          \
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
