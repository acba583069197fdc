// What the parts of libcuda.so.1 share.
#pragma once

#include "cuda_api.h"
#include "machine.h"

struct context {
    int device;
    _Atomic int retained, generation;
    _Atomic bool active;
    CUdeviceptr stacks;
};

// What a launch reads of a function or a kernel.
struct function {
    const char *name;
    bool collective;
};

struct pool;

// An allocation above half a page takes whole pages. Smaller ones share pages, in blocks.
enum { GPU_PAGE_SIZE = 2 << 20, BLOCK_SIZE = 512 };

static inline size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

// These need the lock of cuda_memory.c. The first returns 0 if the GPU is full.
struct page;
CUdeviceptr take_blocks(CUcontext context, const struct sim_gpu *gpu, bool managed, size_t bytes, struct page **page);
void give_blocks(struct page *page, CUdeviceptr start, size_t bytes);

// Takes and gives back memory of a GPU, and keeps count of what is managed.
bool take_pages(const struct sim_gpu *gpu, size_t bytes, bool managed);
void give_pages(const struct sim_gpu *gpu, size_t bytes, bool managed);

// Sets *gpu to the GPU of a device number, or returns why there is none.
int gpu_of_device(int device, const struct sim_gpu **gpu);
int gpu_of_current_context(const struct sim_gpu **gpu);

// Joins the MPS control daemon if there is one, and then sets *thread_percent.
int mps_connect(int *thread_percent);
int mps_thread_percent(void);

void free_context_memory(CUcontext context);

// Takes memory for the driver's own use in the current context. cuMemFree frees it.
int allocate_internal(CUdeviceptr *pointer, size_t bytes);

// For tests: runs inside each call that makes a context or loads code, as a
// profiler's callback does.
EXPORT extern void (*sim_on_load)(void);

// Gives an address to bytes of a pool.
int add_pool_range(CUdeviceptr *pointer, size_t bytes, struct pool *pool);
void return_to_pool(struct pool *pool, size_t bytes);
void release_idle_pool_memory(void);
int reserve_graph_memory(uint64_t bytes);

// Fails, and breaks the capture, unless none is open or this thread is relaxed.
int unsafe_during_capture(void);

// Adds an allocation to the graph that a stream is capturing, if it is.
bool capture_allocation(void *stream, size_t bytes);

// For tests: how long a GPU has run this process's work, and as of when.
EXPORT int simBusyTime(int device, uint64_t *busy, uint64_t *now);

#define TRY(call)                      \
    do {                               \
        int result_ = (call);          \
        if (result_ != CUDA_SUCCESS)   \
            return result_;            \
    } while (0)
