// libcuda.so.1: memory that the driver reserves, in pools and for graphs.
#include <pthread.h>
#include <stdlib.h>

#include "cuda.h"
#include "memory.h"

// Pools grow in steps, and keep what is freed until the next synchronisation.
#define STEP ((uint64_t)32 << 20)
enum { RELEASE_THRESHOLD = 4, RESERVED = 5, USED = 7 };

struct pool {
    struct pool *next;
    const struct sim_gpu *gpu; // NULL for host memory
    uint64_t reserved, used, threshold;
    // What it has reserved goes back with its last allocation.
    bool destroyed;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct pool *_Atomic pools;
static struct pool *defaults[MAX_GPUS], graph_pools[MAX_GPUS];

static bool resize(struct pool *pool, uint64_t least) {
    uint64_t wanted = (least + STEP - 1) / STEP * STEP;
    if (pool->gpu && wanted > pool->reserved && !sim_memory_take(pool->gpu, wanted - pool->reserved))
        return false;
    if (pool->gpu && wanted < pool->reserved)
        sim_memory_give(pool->gpu, pool->reserved - wanted);
    pool->reserved = wanted;
    return true;
}

static struct pool *new_pool(const struct sim_gpu *gpu) {
    struct pool *pool = calloc(1, sizeof *pool);
    pool->gpu = gpu;
    pool->next = pools;
    return pools = pool;
}

#define LOCKED(expression)              \
    ({                                  \
        pthread_mutex_lock(&mutex);     \
        __auto_type value_ = (expression); \
        pthread_mutex_unlock(&mutex);   \
        value_;                         \
    })

int cuDeviceGetDefaultMemPool(void **pool, int device) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(device, &gpu));
    *pool = LOCKED(defaults[device] ? defaults[device] : (defaults[device] = new_pool(gpu)));
    return CUDA_SUCCESS;
}

int cuDeviceGetMemPool(void **pool, int device) {
    return cuDeviceGetDefaultMemPool(pool, device);
}

int cuMemPoolCreate(void **pool, const CUmemAllocationProp *properties) {
    const struct sim_gpu *gpu = NULL;
    if (properties->location_type == LOCATION_DEVICE)
        TRY(gpu_of_device(properties->location_id, &gpu));
    *pool = LOCKED(new_pool(gpu));
    return CUDA_SUCCESS;
}

int cuMemPoolTrimTo(void *handle, size_t kept) {
    struct pool *pool = handle;
    LOCKED(pool->destroyed || kept >= pool->reserved || resize(pool, pool->used > kept ? pool->used : kept));
    return CUDA_SUCCESS;
}

int cuMemPoolDestroy(void *handle) {
    struct pool *pool = handle;
    pthread_mutex_lock(&mutex);
    pool->destroyed = true;
    if (!pool->used)
        resize(pool, 0);
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

void release_idle_pool_memory(void) {
    for (struct pool *pool = pools; pool; pool = pool->next)
        cuMemPoolTrimTo(pool, pool->threshold);
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value) {
    if (attribute != RELEASE_THRESHOLD)
        return CUDA_ERROR_INVALID_VALUE;
    ((struct pool *)pool)->threshold = *(uint64_t *)value;
    return CUDA_SUCCESS;
}

int cuMemPoolGetAttribute(void *handle, int attribute, void *value) {
    struct pool *pool = handle;
    *(uint64_t *)value = LOCKED(attribute == USED ? pool->used : pool->reserved);
    return attribute == USED || attribute == RESERVED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void return_to_pool(struct pool *pool, size_t bytes) {
    pthread_mutex_lock(&mutex);
    pool->used -= bytes;
    if (pool->destroyed && !pool->used)
        resize(pool, 0);
    pthread_mutex_unlock(&mutex);
}

int cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, void *handle, void *stream) {
    struct pool *pool = handle;
    if (!pool || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    bytes = round_up(bytes, BLOCK_SIZE);
    if (capture_allocation(stream, bytes))
        return cuMemAddressReserve(pointer, bytes, 0, 0, 0);
    if (!LOCKED((pool->used + bytes <= pool->reserved || resize(pool, pool->used + bytes)) && (pool->used += bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return add_pool_range(pointer, bytes, pool);
}

int cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, void *pool, void *stream) {
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream ? stream : (void *)2);
}

int cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, void *stream) {
    int device;
    void *pool;
    TRY(cuCtxGetDevice(&device));
    TRY(cuDeviceGetMemPool(&pool, device));
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

int cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, void *stream) {
    return cuMemAllocAsync(pointer, bytes, stream ? stream : (void *)2);
}

// Graphs run one after the other, so they share what the largest needs.
int reserve_graph_memory(uint64_t bytes) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    struct pool *pool = &graph_pools[gpu->minor];
    return LOCKED(bytes <= pool->reserved || (pool->gpu = gpu, resize(pool, bytes))) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuDeviceGetGraphMemAttribute(int device, int attribute, void *value) {
    const struct sim_gpu *gpu;
    (void)attribute;
    TRY(gpu_of_device(device, &gpu));
    *(uint64_t *)value = LOCKED(graph_pools[gpu->minor].reserved);
    return CUDA_SUCCESS;
}

int cuDeviceGraphMemTrim(int device) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(device, &gpu));
    return cuMemPoolTrimTo(&graph_pools[gpu->minor], 0);
}
