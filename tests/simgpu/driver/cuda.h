// What the parts of libcuda.so.1 share.
#pragma once

#include "cuda_api.h"
#include "machine.h"

struct context {
    int device;
    _Atomic int retained, generation;
    _Atomic bool active;
};

struct function {
    const char *name;
    bool collective;
};

struct pool;

// Sets *gpu to the GPU of a device number, or returns why there is none.
int gpu_of_device(int device, const struct sim_gpu **gpu);
int gpu_of_current_context(const struct sim_gpu **gpu);

// Joins the MPS control daemon if there is one, and then sets *thread_percent.
int mps_connect(int *thread_percent);
int mps_thread_percent(void);

void free_context_memory(CUcontext context);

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
