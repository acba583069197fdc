#include "mempools.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "allocations.h"
#include "driver.h"
#include "process_lock.h"
#include "size.h"

struct reserve {
    struct reserve *next;
    // With no pool, it is the graph memory of device.
    CUmemoryPool pool;
    CUdevice device;
    struct budget *budget;
    uint64_t charged;
    // One for each allocation, and one until the pool is destroyed.
    _Atomic size_t references;
    _Atomic bool destroyed;
};

// Pools grow in steps of about this size.
#define POOL_STEP (32 * MIB)

// Held across driver calls, from which a profiler's callback may call back in.
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
// How often it is held or awaited, by any thread and by this one. That stands in
// for pthread_mutex_trylock, which old C libraries keep in libpthread.
static _Atomic unsigned entries;
static __thread unsigned own_entries __attribute__((tls_model("initial-exec")));

static struct reserve *_Atomic reserves;
static _Atomic bool graphs_allocate;

// A destroyed pool can't be asked what it holds, and gives it back in stream order.
static _Atomic bool release_pending;

static void forget_in_child(void) {
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    entries = own_entries = 0;
    reserves = NULL;
}

RESET_ON_FORK(forget_in_child)

static CUstreamCaptureMode enter(void) {
    entries++;
    own_entries++;
    pthread_mutex_lock(&mutex);
    return capture_relax();
}

static void leave(CUstreamCaptureMode mode) {
    capture_restore(mode);
    pthread_mutex_unlock(&mutex);
    own_entries--;
    entries--;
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
        *reserve = (struct reserve){reserves, pool, device, budget, 0, 1, false};
        reserves = reserve;
    }
    return reserve;
}

static uint64_t held_by(const struct reserve *reserve) {
    cuuint64_t held;
    CUresult result = reserve->pool
                          ? REAL(cuMemPoolGetAttribute, reserve->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &held)
                          : REAL(cuDeviceGetGraphMemAttribute, reserve->device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &held);
    return result == CUDA_SUCCESS ? held : reserve->charged;
}

static void refund_down_to(struct reserve *reserve, uint64_t held) {
    if (held < reserve->charged) {
        usage_remove(reserve->budget, (struct amount){.bytes = reserve->charged - held});
        reserve->charged = held;
    }
}

static void trim(struct reserve *reserve) {
    if (reserve->pool)
        REAL(cuMemPoolTrimTo, reserve->pool, 0);
    else
        REAL(cuDeviceGraphMemTrim, reserve->device);
    refund_down_to(reserve, held_by(reserve));
}

static void trim_all(struct budget *budget, const struct reserve *except) {
    for (struct reserve *reserve = reserves; reserve; reserve = reserve->next)
        if (reserve != except && reserve->budget == budget && reserve->charged)
            trim(reserve);
}

// Makes the charge what the driver holds. It fails if that is over the limit.
static bool settle(struct reserve *reserve) {
    uint64_t held = held_by(reserve);
    refund_down_to(reserve, held);
    struct amount growth = {.bytes = held - reserve->charged};
    bool paid = growth.bytes == 0;
    if (!paid && !usage_admit(reserve->budget, growth, &paid)) {
        trim_all(reserve->budget, reserve);
        if (!usage_admit(reserve->budget, growth, &paid))
            budget_refuse(reserve->budget, growth.bytes);
    }
    reserve->charged += paid ? growth.bytes : 0;
    return paid;
}

bool mempools_trim(struct budget *budget) {
    if (!reserves)
        return false;
    CUstreamCaptureMode mode = enter();
    trim_all(budget, NULL);
    leave(mode);
    return true;
}

void mempools_refresh(void) {
    if (!reserves || (entries && !own_entries))
        return;
    CUstreamCaptureMode mode = enter();
    for (struct reserve *reserve = reserves; reserve; reserve = reserve->next)
        if (reserve->charged)
            refund_down_to(reserve, held_by(reserve));
    leave(mode);
}

void mempools_after_release(void) {
    mempools_refresh();
    if (release_pending && atomic_exchange(&release_pending, false))
        usage_read_all();
}

// What a destroyed pool has reserved goes back with its last allocation.
void mempools_note_free(struct reserve *reserve) {
    struct budget *budget = reserve->budget;
    if (reserve->destroyed)
        release_pending = true;
    if (--reserve->references > 0)
        return;
    refund_down_to(reserve, 0);
    free(reserve);
    if (budget)
        usage_read(budget);
}

void mempools_note_pool(CUmemoryPool pool, struct budget *budget) {
    pthread_mutex_lock(&mutex);
    if (!find(pool, 0))
        add(pool, 0, budget);
    pthread_mutex_unlock(&mutex);
}

static void unlist(const struct reserve *reserve) {
    struct reserve *before = reserves;
    while (before != reserve && before->next != reserve)
        before = before->next;
    if (before == reserve)
        reserves = reserve->next;
    else
        before->next = reserve->next;
}

// The pool is trimmed while it can still say what it holds.
CUresult mempools_destroy_pool(CUmemoryPool pool) {
    CUstreamCaptureMode mode = enter();
    struct reserve *reserve = pool ? find(pool, 0) : NULL;
    if (reserve && reserve->charged)
        trim(reserve);
    CUresult result = REAL(cuMemPoolDestroy, pool);
    if (reserve && result == CUDA_SUCCESS) {
        unlist(reserve);
        reserve->destroyed = true;
        mempools_note_free(reserve);
    }
    leave(mode);
    return result;
}

// The least by which the pool must grow.
static uint64_t growth_for(struct reserve *reserve, uint64_t bytes) {
    refund_down_to(reserve, held_by(reserve));
    cuuint64_t used = reserve->charged;
    REAL(cuMemPoolGetAttribute, reserve->pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    return saturating_subtract(bytes, saturating_subtract(reserve->charged, used));
}

static bool charge_growth(struct reserve *reserve, uint64_t bytes, uint64_t growth) {
    if (growth && !usage_add(reserve->budget, (struct amount){.bytes = growth})) {
        trim_all(reserve->budget, NULL);
        growth = growth_for(reserve, bytes);
        if (!usage_add(reserve->budget, (struct amount){.bytes = growth})) {
            budget_refuse(reserve->budget, growth);
            return false;
        }
    }
    reserve->charged += growth;
    return true;
}

static CUresult allocate_and_settle(struct reserve *reserve, const struct pool_allocation *allocation) {
    CUresult result = allocation->call(allocation);
    if (settle(reserve) || result != CUDA_SUCCESS)
        return result;
    // The pool grew by more than was asked for, and that doesn't fit.
    REAL(cuMemFree_v2, *allocation->pointer);
    *allocation->pointer = 0;
    trim(reserve);
    usage_read(reserve->budget);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult allocate(struct reserve *reserve, const struct pool_allocation *allocation) {
    uint64_t growth = growth_for(reserve, allocation->bytes);
    struct holder *holder = holder_expect(reserve->budget, growth ? saturating_add(growth, POOL_STEP) : 0);
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if (holder && charge_growth(reserve, allocation->bytes, growth))
        result = allocate_and_settle(reserve, allocation);
    if (result == CUDA_SUCCESS) {
        holder->kind = HOLDER_POINTER;
        holder->key = *allocation->pointer;
        holder->pool = reserve;
        reserve->references++;
    }
    holder_settle(holder, result != CUDA_SUCCESS);
    return result;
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
    if (result == CUDA_SUCCESS)
        result = reserve->budget ? allocate(reserve, allocation) : allocation->call(allocation);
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
