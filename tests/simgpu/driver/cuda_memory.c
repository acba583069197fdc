// libcuda.so.1: device memory. Host pages back it, once they are touched.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda.h"
#include "memory.h"

enum { PITCH_ALIGNMENT = 512, GRANULARITY = 2 << 20 };

struct physical {
    const struct sim_gpu *gpu; // NULL for host memory
    size_t bytes;
    int references;
    struct pool *pool;
};

struct range {
    struct range *next;
    CUdeviceptr start;
    size_t bytes;
    struct physical *physical;
    CUcontext context;
    bool mapped; // by cuMemMap, in address space that the caller owns
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct range *ranges;

static struct physical *create(const struct sim_gpu *gpu, size_t bytes) {
    if (gpu && !sim_memory_take(gpu, bytes))
        return NULL;
    struct physical *physical = malloc(sizeof *physical);
    *physical = (struct physical){gpu, bytes, 1, NULL};
    return physical;
}

static void release(struct physical *physical) {
    if (--physical->references > 0)
        return;
    if (physical->gpu)
        sim_memory_give(physical->gpu, physical->bytes);
    if (physical->pool)
        return_to_pool(physical->pool, physical->bytes);
    free(physical);
}

static void add_range(struct range range) {
    struct range *added = malloc(sizeof *added);
    pthread_mutex_lock(&mutex);
    *added = range;
    added->next = ranges;
    added->physical->references += range.mapped;
    ranges = added;
    pthread_mutex_unlock(&mutex);
}

// Removes the ranges of a context or, with none, those that start in a span.
static int remove_ranges(CUcontext context, CUdeviceptr start, size_t bytes, bool mapped) {
    int result = CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&mutex);
    for (struct range **link = &ranges, *range; (range = *link);) {
        if (context ? range->context != context : range->mapped != mapped || range->start - start >= bytes) {
            link = &range->next;
            continue;
        }
        *link = range->next;
        if (!range->mapped)
            munmap((void *)range->start, range->bytes);
        release(range->physical);
        free(range);
        result = CUDA_SUCCESS;
        if (bytes == 1)
            break;
    }
    pthread_mutex_unlock(&mutex);
    return result;
}

void free_context_memory(CUcontext context) {
    remove_ranges(context, 0, 0, false);
}

static struct physical *physical_at(CUdeviceptr start, size_t bytes, int new_references) {
    pthread_mutex_lock(&mutex);
    struct range *range = ranges;
    while (range && (start - range->start >= range->bytes || bytes > range->bytes - (start - range->start)))
        range = range->next;
    struct physical *physical = range ? range->physical : NULL;
    if (physical)
        physical->references += new_references;
    pthread_mutex_unlock(&mutex);
    return physical;
}

int cuMemAddressReserve(CUdeviceptr *pointer, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    (void)alignment, (void)hint, (void)flags;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *pointer = (CUdeviceptr)pages;
    return pages == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static int place(CUdeviceptr *pointer, struct range range) {
    if (cuMemAddressReserve(&range.start, range.bytes, 0, 0, 0) != CUDA_SUCCESS) {
        release(range.physical);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    add_range(range);
    *pointer = range.start;
    return CUDA_SUCCESS;
}

static int allocate(CUdeviceptr *pointer, size_t bytes) {
    struct range range = {.bytes = bytes};
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    if (!pointer || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    cuCtxGetCurrent(&range.context);
    return (range.physical = create(gpu, bytes)) ? place(pointer, range) : CUDA_ERROR_OUT_OF_MEMORY;
}

// Memory from a pool outlives the context.
int add_pool_range(CUdeviceptr *pointer, size_t bytes, struct pool *pool) {
    struct range range = {.bytes = bytes, .physical = create(NULL, bytes)};
    range.physical->pool = pool;
    return place(pointer, range);
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    TRY(unsafe_during_capture());
    *total = gpu->usable;
    *available = gpu->usable - sim_memory_used(gpu);
    return CUDA_SUCCESS;
}

int cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes) {
    return allocate(pointer, bytes);
}

int cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height, unsigned element) {
    (void)element;
    *pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
    return allocate(pointer, *pitch * height);
}

int cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags) {
    return flags ? allocate(pointer, bytes) : CUDA_ERROR_INVALID_VALUE;
}

int cuMemFree_v2(CUdeviceptr pointer) {
    return pointer ? remove_ranges(NULL, pointer, 1, false) : CUDA_SUCCESS;
}

int cuMemFreeAsync(CUdeviceptr pointer, void *stream) {
    (void)stream;
    return cuMemFree_v2(pointer);
}

int cuMemFreeAsync_ptsz(CUdeviceptr pointer, void *stream) {
    return cuMemFreeAsync(pointer, stream);
}

int cuMemsetD8_v2(CUdeviceptr pointer, unsigned char value, size_t bytes) {
    return physical_at(pointer, bytes, 0) && memset((void *)pointer, value, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t bytes) {
    return physical_at(target, bytes, 0) && memcpy((void *)target, source, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t bytes) {
    return physical_at(source, bytes, 0) && memcpy(target, (void *)source, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuMemCreate(CUhandle *handle, size_t bytes, const CUmemAllocationProp *properties, unsigned long long flags) {
    const struct sim_gpu *gpu = NULL;
    if (!properties || !bytes || bytes % GRANULARITY || flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location_type == LOCATION_DEVICE)
        TRY(gpu_of_device(properties->location_id, &gpu));
    return (*handle = (CUhandle)create(gpu, bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuMemRelease(CUhandle handle) {
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&mutex);
    release((struct physical *)handle);
    pthread_mutex_unlock(&mutex);
    return CUDA_SUCCESS;
}

int cuMemRetainAllocationHandle(CUhandle *handle, void *address) {
    return (*handle = (CUhandle)physical_at((CUdeviceptr)address, 1, 1)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUhandle handle, unsigned long long flags) {
    struct physical *physical = (struct physical *)handle;
    if (!physical || offset || flags || !bytes || bytes > physical->bytes)
        return CUDA_ERROR_INVALID_VALUE;
    add_range((struct range){.start = pointer, .bytes = bytes, .physical = physical, .mapped = true});
    return CUDA_SUCCESS;
}

int cuMemUnmap(CUdeviceptr pointer, size_t bytes) {
    return remove_ranges(NULL, pointer, bytes, true);
}
