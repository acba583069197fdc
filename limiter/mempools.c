#include "mempools.h"

#include <pthread.h>
#include <stdlib.h>

#include "driver.h"
#include "overhead.h"
#include "process_lock.h"
#include "size.h"

struct reserve {
    struct reserve *next;
    // With no pool, it is the graph memory of device.
    CUmemoryPool pool;
    CUdevice device;
    struct budget *budget;
    uint64_t charged;
};

// Held across driver calls, from which a profiler's callback may call back in.
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct reserve *_Atomic reserves;
static _Atomic bool graphs_allocate;

static void forget_in_child(void) {
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    reserves = NULL;
}

RESET_ON_FORK(forget_in_child)

static CUstreamCaptureMode enter(void) {
    pthread_mutex_lock(&mutex);
    return capture_relax();
}

static void leave(CUstreamCaptureMode mode) {
    capture_restore(mode);
    pthread_mutex_unlock(&mutex);
}

static struct reserve *find(CUmemoryPool pool, CUdevice device) {
    struct reserve *reserve = reserves;
    while (reserve && (reserve->pool != pool || reserve->device != device))
        reserve = reserve->next;
    return reserve;
}

static struct reserve *add(CUmemoryPool pool, CUdevice device, struct budget *budget) {
    struct reserve *reserve = malloc(sizeof *reserve);
    if (reserve) {
        *reserve = (struct reserve){reserves, pool, device, budget, 0};
        reserves = reserve;
    }
    return reserve;
}

// Makes the charge what the driver holds. It fails if that is over the limit.
static bool settle(struct reserve *reserve) {
    cuuint64_t held;
    CUresult result = reserve->pool
                          ? REAL(cuMemPoolGetAttribute, reserve->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &held)
                          : REAL(cuDeviceGetGraphMemAttribute, reserve->device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &held);
    if (result != CUDA_SUCCESS || held == reserve->charged)
        return true;
    if (held < reserve->charged)
        budget_refund(reserve->budget, reserve->charged - held);
    else if (!budget_charge(reserve->budget, held - reserve->charged))
        return false;
    reserve->charged = held;
    return true;
}

static void trim(struct reserve *reserve) {
    if (reserve->pool)
        REAL(cuMemPoolTrimTo, reserve->pool, 0);
    else
        REAL(cuDeviceGraphMemTrim, reserve->device);
    settle(reserve);
}

static void trim_all(struct budget *budget) {
    for (struct reserve *reserve = reserves; reserve; reserve = reserve->next)
        if (reserve->budget == budget && reserve->charged)
            trim(reserve);
}

bool mempools_make_room(struct budget *budget, uint64_t bytes) {
    if (reserves) {
        if (budget_try_charge(budget, bytes))
            return true;
        CUstreamCaptureMode mode = enter();
        trim_all(budget);
        leave(mode);
    }
    return budget_charge(budget, bytes);
}

void mempools_refresh(void) {
    if (!reserves)
        return;
    CUstreamCaptureMode mode = enter();
    for (struct reserve *reserve = reserves; reserve; reserve = reserve->next)
        if (reserve->charged)
            settle(reserve);
    leave(mode);
}

void mempools_note_pool(CUmemoryPool pool, struct budget *budget) {
    pthread_mutex_lock(&mutex);
    if (!find(pool, 0))
        add(pool, 0, budget);
    pthread_mutex_unlock(&mutex);
}

// What is still allocated from a destroyed pool stays charged: the driver can
// no longer be asked about it.
CUresult mempools_destroy_pool(CUmemoryPool pool) {
    CUstreamCaptureMode mode = enter();
    cuuint64_t used = 0;
    REAL(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    CUresult result = REAL(cuMemPoolDestroy, pool);
    struct reserve *reserve = result == CUDA_SUCCESS ? find(pool, 0) : NULL;
    if (reserve) {
        if (reserve->budget)
            budget_refund(reserve->budget, saturating_subtract(reserve->charged, used));
        struct reserve *before = reserves;
        while (before != reserve && before->next != reserve)
            before = before->next;
        if (before == reserve)
            reserves = reserve->next;
        else
            before->next = reserve->next;
        free(reserve);
    }
    leave(mode);
    return result;
}

// The least by which the pool must grow.
static uint64_t growth_for(struct reserve *reserve, uint64_t bytes) {
    cuuint64_t used = reserve->charged;
    settle(reserve);
    REAL(cuMemPoolGetAttribute, reserve->pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    return saturating_subtract(bytes, saturating_subtract(reserve->charged, used));
}

static CUresult allocate(struct reserve *reserve, const struct pool_allocation *allocation) {
    uint64_t growth = growth_for(reserve, allocation->bytes);
    if (growth && !budget_try_charge(reserve->budget, growth)) {
        trim_all(reserve->budget);
        if (!budget_charge(reserve->budget, growth = growth_for(reserve, allocation->bytes)))
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    reserve->charged += growth;
    CUresult result = allocation->call(allocation);
    if (settle(reserve) || result != CUDA_SUCCESS)
        return result;
    // The pool grew by more than was asked for, and that doesn't fit.
    REAL(cuMemFree_v2, *allocation->pointer);
    *allocation->pointer = 0;
    trim(reserve);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult mempools_allocate(const struct pool_allocation *allocation) {
    // Under capture this only adds a node to a graph.
    if (is_capturing(allocation->stream)) {
        mempools_expect_graphs();
        return allocation->call(allocation);
    }
    CUstreamCaptureMode mode = enter();
    struct reserve *reserve = find(allocation->pool, 0);
    struct budget *budget = NULL;
    CUresult result = reserve ? CUDA_SUCCESS : budget_of_current_context(&budget);
    if (result == CUDA_SUCCESS && !reserve && !(reserve = add(allocation->pool, 0, budget)))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS && reserve->budget) {
        overhead_announce(reserve->budget, true);
        result = allocate(reserve, allocation);
        overhead_announce(reserve->budget, false);
    } else if (result == CUDA_SUCCESS) {
        result = allocation->call(allocation);
    }
    leave(mode);
    return result;
}

void mempools_expect_graphs(void) {
    graphs_allocate = true;
}

// An allocation node may name any GPU, so each one with a limit is asked.
static bool settle_graphs(void) {
    bool fits = true;
    int count = 0;
    REAL(cuDeviceGetCount, &count);
    for (CUdevice device = 0; device < count; device++) {
        struct budget *budget = NULL;
        struct reserve *reserve = find(NULL, device);
        if (!reserve && budget_of_device(device, &budget) == CUDA_SUCCESS)
            reserve = add(NULL, device, budget);
        if (reserve && reserve->budget && !settle(reserve)) {
            trim(reserve);
            fits = false;
        }
    }
    return fits;
}

CUresult mempools_upload_graph(CUgraphExec graph, CUstream stream) {
    if (!graphs_allocate || is_capturing(stream))
        return CUDA_SUCCESS;
    CUstreamCaptureMode mode = enter();
    CUresult result = REAL(cuGraphUpload, graph, stream);
    if (result == CUDA_SUCCESS && !settle_graphs())
        result = CUDA_ERROR_OUT_OF_MEMORY;
    leave(mode);
    return result;
}
