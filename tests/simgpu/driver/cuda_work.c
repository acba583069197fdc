// libcuda.so.1: streams, events, kernels and graphs. A kernel does nothing but
// take the nanoseconds that its first argument gives. One with "AllReduce" in
// its name has two more, a round and a number of ranks, and waits for its peers.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"
#include "engine.h"

enum { MODE_GLOBAL, MODE_RELAXED = 2 };

struct graph {
    uint64_t duration, memory;
};

struct stream {
    _Atomic uint64_t end[MAX_GPUS];
    struct graph *_Atomic capture;
};

struct event {
    struct queue *queue;
    uint64_t position, ticket, time;
    CUcontext context;
    int generation;
};

static struct stream legacy;
static __thread struct stream thread_stream;
static __thread int capture_mode = MODE_GLOBAL;
static _Atomic int captures;
static _Atomic bool capture_broken;

// Real CUDA can't be used in a child that was forked after cuInit. Here it can.
static void forget_in_child(void) {
    legacy = thread_stream = (struct stream){0};
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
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
    engine_wait(engine_queue(gpu), stream ? stream->end[gpu->minor] : UINT64_MAX);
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
    free(living(event));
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
    event->queue = engine_queue(gpu);
    event->position = stream_of(stream)->end[gpu->minor];
    event->ticket = engine_mark(event->queue, event->position, &event->time);
    return CUDA_SUCCESS;
}

int cuEventQuery(void *handle) {
    struct event *event = living(handle);
    TRY(unsafe_during_capture());
    if (event->queue && !event->time)
        event->time = engine_time_of(event->queue, event->ticket);
    return event->time || !event->queue ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

int cuEventSynchronize(void *handle) {
    struct event *event = living(handle);
    if (event->queue)
        engine_wait(event->queue, event->position);
    return cuEventQuery(event);
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    TRY(cuEventQuery(start));
    TRY(cuEventQuery(end));
    *milliseconds = (float)((double)(int64_t)(living(end)->time - living(start)->time) / 1e6);
    return CUDA_SUCCESS;
}

static int submit(struct stream *stream, uint64_t duration, void **collective) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    if (stream->capture)
        stream->capture->duration += duration;
    else if (collective)
        stream->end[gpu->minor] = engine_submit_collective(engine_queue(gpu), duration, *(uint64_t *)collective[1], *(unsigned *)collective[2]);
    else if (duration)
        stream->end[gpu->minor] = engine_submit(engine_queue(gpu), duration);
    return CUDA_SUCCESS;
}

static int launch(const struct function *function, void *stream, void **arguments) {
    if (!function || !arguments)
        return CUDA_ERROR_INVALID_VALUE;
    return submit(stream_of(stream), *(uint64_t *)arguments[0], function->collective ? arguments : NULL);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

int cuLaunchKernel(LAUNCH_PARAMETERS, void **extra) {
    return launch(function, stream, arguments);
}

int cuLaunchKernel_ptsz(LAUNCH_PARAMETERS, void **extra) {
    return launch(function, per_thread(stream), arguments);
}

int cuLaunchCooperativeKernel(LAUNCH_PARAMETERS) {
    return launch(function, stream, arguments);
}

int cuLaunchKernelEx(const CUlaunchConfig *config, void *function, void **arguments, void **extra) {
    return launch(function, config->stream, arguments);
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
    return submit(stream_of(stream), ((struct graph *)graph)->duration, NULL);
}

int simBusyTime(int device, uint64_t *busy, uint64_t *now) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_device(device, &gpu));
    *busy = engine_busy(engine_queue(gpu), now);
    return CUDA_SUCCESS;
}
