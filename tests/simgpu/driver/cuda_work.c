// libcuda.so.1: streams, events, kernels and graphs. A kernel does nothing but
// take the nanoseconds that its first argument gives. One with "AllReduce" in
// its name has two more, a round and a number of ranks, and waits for its peers.
// Streams overlap, but kernels with a block for each multiprocessor fill the GPU.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "cuda.h"
#include "engine.h"

enum { MODE_GLOBAL, MODE_RELAXED = 2 };
enum { ERROR_INVALID_HANDLE = 400 };

struct graph {
    uint64_t duration, memory;
};

struct stream {
    struct ticket last[MAX_GPUS];
    struct graph *_Atomic capture;
};

struct event {
    struct mark mark;
    bool recorded;
    CUcontext context;
    int generation;
};

static struct stream legacy;
static __thread struct stream thread_stream;
static __thread int capture_mode = MODE_GLOBAL;
static _Atomic int captures;
static _Atomic bool capture_broken;
static bool launches_block;

// Real CUDA can't be used in a child that was forked after cuInit. Here it can.
static void forget_in_child(void) {
    legacy = thread_stream = (struct stream){0};
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

__attribute__((constructor)) static void read_environment(void) {
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    launches_block = blocking && strcmp(blocking, "1") == 0;
}

static struct stream *stream_of(void *handle) {
    return (uintptr_t)handle <= 1 ? &legacy : (uintptr_t)handle == 2 ? &thread_stream : handle;
}

static void *per_thread(void *handle) {
    return handle ? handle : (void *)2;
}

int unsafe_during_capture(void) {
    if (!captures || capture_mode == MODE_RELAXED)
        return CUDA_SUCCESS;
    capture_broken = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

bool capture_allocation(void *stream, size_t bytes) {
    struct graph *graph = stream_of(stream)->capture;
    if (graph)
        graph->memory += bytes;
    return graph;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

int cuStreamCreate(void **stream, unsigned flags) {
    (void)flags;
    *stream = calloc(1, sizeof(struct stream));
    return CUDA_SUCCESS;
}

int cuStreamIsCapturing(void *stream, int *status) {
    *status = stream_of(stream)->capture != NULL;
    return CUDA_SUCCESS;
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
    if (!stream || mode != MODE_GLOBAL)
        return CUDA_ERROR_INVALID_VALUE;
    captures++;
    return cuGraphCreate((void **)&stream_of(stream)->capture, 0);
}

int cuStreamEndCapture(void *stream, void **graph) {
    *graph = stream_of(stream)->capture;
    stream_of(stream)->capture = NULL;
    captures--;
    return capture_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static int synchronize(const struct stream *stream) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    TRY(unsafe_during_capture());
    if (stream)
        engine_wait(gpu, &stream->last[gpu->minor]);
    else
        engine_wait_for_all(gpu);
    release_idle_pool_memory();
    return CUDA_SUCCESS;
}

int cuCtxSynchronize(void) {
    return synchronize(NULL);
}

int cuStreamSynchronize(void *stream) {
    return synchronize(stream_of(stream));
}

int cuEventCreate(void **handle, unsigned flags) {
    const struct sim_gpu *gpu;
    (void)flags;
    TRY(gpu_of_current_context(&gpu));
    struct event *event = *handle = calloc(1, sizeof *event);
    cuCtxGetCurrent(&event->context);
    event->generation = event->context->generation;
    return CUDA_SUCCESS;
}

// On hardware, using an event after its context has ended is a crash.
static struct event *living(void *handle) {
    struct event *event = handle;
    if (event->generation != event->context->generation)
        abort();
    return event;
}

int cuEventDestroy_v2(void *event) {
    engine_forget(&living(event)->mark);
    free(event);
    return CUDA_SUCCESS;
}

int cuEventRecord(void *handle, void *stream) {
    struct event *event = living(handle);
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(event->context->device, &gpu));
    if (stream_of(stream)->capture) {
        capture_broken = true;
        return CUDA_SUCCESS;
    }
    virtual_clock_driver_call();
    engine_mark(gpu, &stream_of(stream)->last[gpu->minor], &event->mark);
    event->recorded = true;
    return CUDA_SUCCESS;
}

int cuEventQuery(void *handle) {
    struct event *event = living(handle);
    TRY(unsafe_during_capture());
    return !event->recorded || engine_time_of(&event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

int cuEventSynchronize(void *handle) {
    struct event *event = living(handle);
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(event->context->device, &gpu));
    engine_wait(gpu, &event->mark.ticket);
    return cuEventQuery(event);
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    TRY(cuEventQuery(start));
    TRY(cuEventQuery(end));
    if (!living(start)->recorded || !living(end)->recorded || living(start)->context != living(end)->context)
        return ERROR_INVALID_HANDLE;
    *milliseconds = (float)((double)(int64_t)(living(end)->mark.time - living(start)->mark.time) / 1e6);
    return CUDA_SUCCESS;
}

static int submit(struct stream *stream, struct operation operation) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    if (stream->capture) {
        stream->capture->duration += operation.duration;
    } else if (operation.duration || operation.peer || operation.kind == OPERATION_WAIT) {
        virtual_clock_driver_call();
        engine_submit(gpu, &stream->last[gpu->minor], operation);
        if (launches_block)
            engine_wait(gpu, &stream->last[gpu->minor]);
    }
    return CUDA_SUCCESS;
}

int cuStreamWaitEvent(void *stream, void *event, unsigned flags) {
    struct ticket ticket = living(event)->mark.ticket;
    (void)flags;
    if (!ticket.channel)
        return CUDA_SUCCESS;
    return submit(stream_of(stream), (struct operation){.kind = OPERATION_WAIT, .peer = (uint32_t)ticket.channel - 1, .value = ticket.number});
}

// Only the time of the copy is simulated.
int cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t bytes, void *stream) {
    (void)target, (void)source;
    return submit(stream_of(stream), (struct operation){.kind = OPERATION_COPY, .duration = (bytes >> 10) * sim_machine()->timings.copy_per_gib >> 20});
}

static bool fills_gpu(uint64_t blocks) {
    const struct sim_gpu *gpu;
    return blocks > 1 && gpu_of_current_context(&gpu) == CUDA_SUCCESS && blocks >= (uint64_t)gpu->multiprocessors;
}

static int launch(const struct function *function, uint64_t blocks, void *stream, void **arguments) {
    if (!function || !arguments)
        return CUDA_ERROR_INVALID_VALUE;
    struct operation operation = {.kind = fills_gpu(blocks) ? OPERATION_WIDE_KERNEL : OPERATION_KERNEL, .duration = *(uint64_t *)arguments[0]};
    if (function->collective) {
        operation.kind = OPERATION_COLLECTIVE;
        operation.value = *(uint64_t *)arguments[1];
        operation.peer = *(unsigned *)arguments[2];
    }
    return submit(stream_of(stream), operation);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

int cuLaunchKernel(LAUNCH_PARAMETERS, void **extra) {
    return launch(function, (uint64_t)grid_x * grid_y * grid_z, stream, arguments);
}

int cuLaunchKernel_ptsz(LAUNCH_PARAMETERS, void **extra) {
    return launch(function, (uint64_t)grid_x * grid_y * grid_z, per_thread(stream), arguments);
}

int cuLaunchCooperativeKernel(LAUNCH_PARAMETERS) {
    return launch(function, (uint64_t)grid_x * grid_y * grid_z, stream, arguments);
}

int cuLaunchKernelEx(const CUlaunchConfig *config, void *function, void **arguments, void **extra) {
    return launch(function, (uint64_t)config->grid[0] * config->grid[1] * config->grid[2], config->stream, arguments);
}

int cuGraphCreate(void **graph, unsigned flags) {
    *graph = calloc(1, sizeof(struct graph));
    return CUDA_SUCCESS;
}

int cuGraphAddMemAllocNode(void **node, void *graph, const void *before, size_t count, CUmemAllocNodeParams *parameters) {
    ((struct graph *)graph)->memory += parameters->bytes;
    return CUDA_SUCCESS;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    *executable = graph;
    return CUDA_SUCCESS;
}

int cuGraphUpload(void *graph, void *stream) {
    return reserve_graph_memory(((struct graph *)graph)->memory);
}

int cuGraphLaunch(void *graph, void *stream) {
    TRY(cuGraphUpload(graph, stream));
    return submit(stream_of(stream), (struct operation){.kind = OPERATION_KERNEL, .duration = ((struct graph *)graph)->duration});
}

int simBusyTime(int device, uint64_t *busy, uint64_t *now) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(device, &gpu));
    *busy = engine_busy(gpu, now);
    return CUDA_SUCCESS;
}
