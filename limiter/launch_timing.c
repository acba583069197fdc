#include "launch_timing.h"

#include <stdlib.h>

#include "driver.h"
#include "report.h"
#include "size.h"

// A host thread that takes longer than this over a launch was interrupted.
#define PROMPT_LAUNCH (40 * US)

// A longer gap between two queued launches has other work in it, such as a copy.
#define LONGEST_EVENT_TIME (10 * US)

void timing_init(struct launch_timing *timing) {
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    *timing = (struct launch_timing){.unused_mutex = PTHREAD_MUTEX_INITIALIZER, .launches_block = blocking && *blocking && *blocking != '0'};
}

static uintptr_t identity_of(CUstream stream) {
    static __thread char thread_mark __attribute__((tls_model("initial-exec")));
    return stream == CU_STREAM_PER_THREAD ? (uintptr_t)&thread_mark : (uintptr_t)stream;
}

static void push(struct timed_launch *_Atomic *list, struct timed_launch *launch) {
    launch->next = PEEK(*list);
    while (!atomic_compare_exchange_weak(list, &launch->next, launch)) {
    }
}

static void destroy_event(CUevent *event) {
    if (*event)
        REAL(cuEventDestroy_v2, *event);
    *event = NULL;
}

static void destroy_events(struct timed_launch *launch) {
    destroy_event(&launch->start);
    destroy_event(&launch->end);
}

static void report_untimed(void) {
    static _Atomic bool told;
    if (!atomic_exchange(&told, true))
        report("the driver refused an event, so GPU time is charged less exactly");
}

static struct timed_launch *take_unused(struct launch_timing *timing) {
    pthread_mutex_lock(&timing->unused_mutex);
    struct timed_launch *launch = timing->unused ? timing->unused : atomic_exchange(&timing->returned, NULL);
    if (launch)
        timing->unused = launch->next;
    pthread_mutex_unlock(&timing->unused_mutex);
    return launch ? launch : calloc(1, sizeof *launch);
}

static bool provide_events(struct timed_launch *launch) {
    CUcontext context = NULL;
    REAL(cuCtxGetCurrent, &context);
    if (launch->context != context) {
        destroy_events(launch);
        launch->context = context;
    }
    return (launch->start || REAL(cuEventCreate, &launch->start, 0) == CUDA_SUCCESS) &&
           (launch->end || REAL(cuEventCreate, &launch->end, 0) == CUDA_SUCCESS);
}

struct timed_launch *timing_open(struct launch_timing *timing, struct admission admission, CUstream stream, uint64_t now) {
    struct timed_launch *launch = take_unused(timing);
    if (!launch || !provide_events(launch) || REAL(cuEventRecord, launch->start, stream) != CUDA_SUCCESS) {
        report_untimed();
        if (launch)
            push(&timing->returned, launch);
        return NULL;
    }
    launch->admission = admission;
    launch->stream = identity_of(stream);
    launch->opened_at = now;
    launch->recorded_at = now_ns();
    return launch;
}

static void submit(struct launch_timing *timing, struct timed_launch *launch, CUstream stream, bool launched) {
    launch->launched_at = now_ns();
    if (!launched || REAL(cuEventRecord, launch->end, stream) != CUDA_SUCCESS) {
        push(&timing->returned, launch);
        return;
    }
    launch->closed_at = now_ns();
    timing->load += launch->admission.load;
    push(&timing->submitted, launch);
}

// A program that never queues two launches on one stream gets an empty one behind
// its own now and then, until the time of the events is known.
void timing_close(struct launch_timing *timing, struct timed_launch *launch, CUstream stream, bool launched) {
    enum { CALIBRATE_EVERY = 256 };
    bool calibrates = launched && !PEEK(timing->event_time) && ++timing->uncalibrated % CALIBRATE_EVERY == 0;
    submit(timing, launch, stream, launched);
    if (calibrates && (launch = timing_open(timing, (struct admission){0}, stream, now_ns())))
        submit(timing, launch, stream, true);
}

static struct stream_queue *find_queue(const struct launch_timing *timing, uintptr_t stream, CUcontext context) {
    struct stream_queue *queue = timing->queues;
    while (queue && (queue->stream != stream || queue->first->context != context))
        queue = queue->next;
    return queue;
}

const struct stream_queue *timing_queue(const struct launch_timing *timing, CUstream stream) {
    CUcontext context = NULL;
    REAL(cuCtxGetCurrent, &context);
    return find_queue(timing, identity_of(stream), context);
}

static void release(struct launch_timing *timing, struct timed_launch *launch) {
    timing->load -= launch->admission.load;
    push(&timing->returned, launch);
}

static void enqueue(struct launch_timing *timing, struct timed_launch *launch) {
    struct stream_queue *queue = find_queue(timing, launch->stream, launch->context);
    if (queue) {
        queue->last->next = launch;
    } else if ((queue = malloc(sizeof *queue))) {
        *queue = (struct stream_queue){.next = timing->queues, .stream = launch->stream, .first = launch, .front_at = launch->opened_at};
        timing->queues = queue;
    } else {
        release(timing, launch);
        return;
    }
    queue->last = launch;
    launch->next = NULL;
    queue->load += launch->admission.load;
    queue->expected += launch->admission.expected;
    queue->reserved += launch->admission.reserved ? launch->admission.expected : 0;
}

static void enqueue_submitted(struct launch_timing *timing) {
    struct timed_launch *oldest_first = NULL, *next;
    for (struct timed_launch *launch = atomic_exchange(&timing->submitted, NULL); launch; launch = next) {
        next = launch->next;
        launch->next = oldest_first;
        oldest_first = launch;
    }
    for (struct timed_launch *launch = oldest_first; launch; launch = next) {
        next = launch->next;
        enqueue(timing, launch);
    }
}

static void dequeue(struct launch_timing *timing, struct stream_queue *queue, uint64_t ended_at) {
    struct timed_launch *launch = queue->first;
    queue->first = launch->next;
    queue->load -= launch->admission.load;
    queue->expected -= launch->admission.expected;
    queue->reserved -= launch->admission.reserved ? launch->admission.expected : 0;
    queue->started_at = 0;
    if (queue->first) {
        queue->front_at = larger(ended_at, queue->first->opened_at);
        queue->follows_at = queue->first->closed_at + PROMPT_LAUNCH < ended_at ? ended_at : 0;
    }
    release(timing, launch);
}

static CUresult elapsed_between(CUevent start, CUevent end, int64_t *elapsed) {
    float milliseconds = 0;
    CUresult result = REAL(cuEventElapsedTime, &milliseconds, start, end);
    *elapsed = (int64_t)((double)milliseconds * MS + (milliseconds < 0 ? -0.5 : 0.5));
    return result;
}

// Events give only differences. Each end is placed by the one that was read before
// it, but no launch starts before it was made, or ends after it was read.
static struct span place(struct launch_timing *timing, struct timed_launch *launch, uint64_t length, uint64_t now) {
    int64_t since_anchor;
    uint64_t end = 0;
    if (timing->anchor_context != launch->context)
        destroy_event(&timing->anchor);
    if (timing->anchor && elapsed_between(timing->anchor, launch->end, &since_anchor) == CUDA_SUCCESS)
        end = timing->anchor_at + (uint64_t)since_anchor;
    if (end > now)
        end = smaller(end, now_ns());
    end = larger(end, launch->opened_at + length);
    CUevent spare = timing->anchor;
    timing->anchor = launch->end;
    timing->anchor_context = launch->context;
    timing->anchor_at = end;
    launch->end = spare;
    return (struct span){end - length, end};
}

// Two queued launches have an empty pair of events between them.
static void learn_event_time(struct launch_timing *timing, const struct stream_queue *queue, uint64_t start) {
    uint64_t gap = saturating_subtract(start, queue->follows_at);
    if (queue->follows_at && gap < LONGEST_EVENT_TIME && (!timing->event_time || gap < timing->event_time))
        timing->event_time = gap + 1;
}

// On an idle stream the start event fires at once, and the time that the host then
// spends on the launch is no work, unless the launch waits for its kernel.
static void leave_out_overheads(const struct launch_timing *timing, const struct timed_launch *launch, struct reading *reading) {
    uint64_t overhead = saturating_subtract(timing->event_time, 1), taken = launch->closed_at - launch->opened_at;
    reading->started_at_once = reading->span.start < launch->closed_at;
    if (!timing->launches_block && taken > PROMPT_LAUNCH && reading->started_at_once)
        reading->doubt = taken;
    else if (!timing->launches_block && reading->span.start < launch->launched_at)
        overhead += launch->launched_at - launch->recorded_at;
    reading->span.start = smaller(reading->span.start + overhead, reading->span.end);
}

// Returns false while the first launch of a queue has not ended.
static bool read_first(struct launch_timing *timing, struct stream_queue *queue, uint64_t now, struct reading *reading) {
    struct timed_launch *launch = queue->first;
    int64_t length;
    CUresult result = elapsed_between(launch->start, launch->end, &length);
    if (result == CUDA_ERROR_NOT_READY)
        return false;
    *reading = (struct reading){.admission = launch->admission, .opened_at = launch->opened_at};
    if (result != CUDA_SUCCESS || length < 0) {
        report_untimed();
        reading->span = (struct span){saturating_subtract(now, launch->admission.expected), now};
        return true;
    }
    reading->span = place(timing, launch, (uint64_t)length, now);
    learn_event_time(timing, queue, reading->span.start);
    leave_out_overheads(timing, launch, reading);
    return true;
}

static void free_empty_queues(struct launch_timing *timing) {
    for (struct stream_queue **link = &timing->queues, *queue; (queue = *link);) {
        if (queue->first) {
            link = &queue->next;
        } else {
            *link = queue->next;
            free(queue);
        }
    }
}

void timing_collect(struct launch_timing *timing, settle_function *settle, void *context) {
    enqueue_submitted(timing);
    if (timing->pauses)
        return;
    uint64_t now = now_ns();
    timing->any_started = false;
    for (struct stream_queue *queue = timing->queues; queue; queue = queue->next) {
        for (struct reading reading; queue->first && read_first(timing, queue, now, &reading);) {
            if (reading.admission.launches)
                settle(context, &reading);
            dequeue(timing, queue, reading.span.end);
        }
        // Until then it waits for a copy, another stream, or its process's slice.
        if (queue->first && !queue->started_at && REAL(cuEventQuery, queue->first->start) == CUDA_SUCCESS)
            queue->started_at = larger(queue->front_at, saturating_subtract(now, MS));
        timing->any_started |= queue->started_at != 0;
    }
    free_empty_queues(timing);
}

static void destroy_events_of(struct timed_launch *list, CUcontext context) {
    for (; list; list = list->next)
        if (list->context == context)
            destroy_events(list);
}

void timing_pause(struct launch_timing *timing, CUcontext context) {
    timing->pauses++;
    pthread_mutex_lock(&timing->unused_mutex);
    destroy_events_of(timing->unused, context);
    destroy_events_of(timing->returned, context);
    pthread_mutex_unlock(&timing->unused_mutex);
    if (timing->anchor_context == context)
        destroy_event(&timing->anchor);
}

void timing_resume(struct launch_timing *timing) {
    timing->pauses--;
}

void timing_forget_context(struct launch_timing *timing, CUcontext ended, settle_function *settle, void *context) {
    enqueue_submitted(timing);
    uint64_t now = now_ns();
    for (struct stream_queue *queue = timing->queues; queue; queue = queue->next) {
        while (queue->first && queue->first->context == ended) {
            queue->first->start = queue->first->end = NULL;
            if (queue->first->admission.launches)
                settle(context, &(struct reading){.admission = queue->first->admission, .span = {smaller(queue->front_at, now), now}});
            dequeue(timing, queue, now);
        }
    }
    free_empty_queues(timing);
}
