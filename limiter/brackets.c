#include "brackets.h"

#include "bucket.h"
#include "driver.h"
#include "report.h"

// A host thread that takes longer than this over a launch was interrupted.
#define PROMPT_LAUNCH (40 * US)

static void destroy_event(CUevent *event) {
    if (*event)
        REAL(cuEventDestroy_v2, *event);
    *event = NULL;
}

static bool provide_events(struct bracket *bracket) {
    CUcontext context = NULL;
    REAL(cuCtxGetCurrent, &context);
    if (bracket->context != context) {
        destroy_event(&bracket->start);
        destroy_event(&bracket->end);
        bracket->context = context;
    }
    return (bracket->start || REAL(cuEventCreate, &bracket->start, 0) == CUDA_SUCCESS) &&
           (bracket->end || REAL(cuEventCreate, &bracket->end, 0) == CUDA_SUCCESS);
}

static void report_untimed(void) {
    static _Atomic bool told;
    if (!atomic_exchange(&told, true))
        report("the driver refused an event, so some launches are not timed");
}

struct bracket *bracket_open(struct meter *meter, struct cost *cost, uint64_t estimate, bool reserved, bool telling, CUstream stream) {
    pthread_mutex_lock(&meter->mutex);
    struct bracket *bracket = meter->tail - meter->head < BRACKETS ? &meter->brackets[meter->tail % BRACKETS] : NULL;
    if (bracket && !provide_events(bracket)) {
        report_untimed();
        bracket = NULL;
    }
    if (bracket) {
        *bracket = (struct bracket){
            .start = bracket->start, .end = bracket->end, .context = bracket->context, .state = BRACKET_OPEN,
            .cost = cost, .tag = cost->tag, .estimate = estimate, .reserved = reserved, .telling = telling,
            .skipped = (uint64_t)atomic_exchange(&cost->skipped, 0),
            .queued = estimate + atomic_exchange(&meter->untimed_work, 0),
        };
        if (meter->head == meter->tail++)
            meter->head_since = now_ns();
        meter->queued += bracket->queued;
        meter->queued_reserved += reserved ? bracket->queued : 0;
        cost->being_timed++;
    }
    pthread_mutex_unlock(&meter->mutex);
    if (bracket) {
        bracket->opened_at = now_ns();
        if (REAL(cuEventRecord, bracket->start, stream) != CUDA_SUCCESS) {
            bracket_close(meter, bracket, stream, false);
            return NULL;
        }
        bracket->idle = now_ns();
    }
    return bracket;
}

// On an idle GPU the start event fires at once, and the time that the host then
// spends on the launch is no work.
void bracket_close(struct meter *meter, struct bracket *bracket, CUstream stream, bool launched) {
    uint64_t launched_at = now_ns();
    launched = launched && REAL(cuEventRecord, bracket->end, stream) == CUDA_SUCCESS;
    uint64_t taken = now_ns() - bracket->opened_at;
    CUstreamCaptureMode mode = capture_relax();
    bool was_idle = launched && REAL(cuEventQuery, bracket->start) == CUDA_SUCCESS;
    capture_restore(mode);
    pthread_mutex_lock(&meter->mutex);
    bracket->was_idle = was_idle;
    bracket->idle = was_idle ? launched_at - bracket->idle : 0;
    bracket->doubt = was_idle && taken > PROMPT_LAUNCH ? taken : 0;
    bracket->state = launched ? BRACKET_CLOSED : BRACKET_VOID;
    pthread_mutex_unlock(&meter->mutex);
}

static bool elapsed_between(CUevent start, CUevent end, int64_t *elapsed) {
    float milliseconds = 0;
    CUresult result = REAL(cuEventElapsedTime, &milliseconds, start, end);
    *elapsed = (int64_t)((double)milliseconds * MS + 0.5);
    return result == CUDA_SUCCESS;
}

// Streams run side by side, so only the part after the frontier counts.
static bool read_elapsed(struct meter *meter, struct bracket *bracket, uint64_t *elapsed) {
    int64_t own, past_frontier = INT64_MAX;
    if (!elapsed_between(bracket->start, bracket->end, &own))
        return false;
    if (meter->frontier_context != bracket->context) {
        destroy_event(&meter->frontier);
        meter->frontier_context = bracket->context;
    }
    if (meter->frontier && !elapsed_between(meter->frontier, bracket->end, &past_frontier))
        past_frontier = INT64_MAX;
    if (past_frontier > 0) {
        CUevent spare = meter->frontier;
        meter->frontier = bracket->end;
        bracket->end = spare;
    }
    own -= (int64_t)bracket->idle;
    own = own < past_frontier ? own : past_frontier;
    *elapsed = own > 0 ? (uint64_t)own : 0;
    return true;
}

// The monitor may not have looked since a neighbour began. One disturbed timing
// that passes for clean would raise the kernel's cost for seconds, so this looks again.
static unsigned rivals_during(const struct meter *meter, const struct bracket *bracket) {
    if (meter->contended_at + 2 * MS > bracket->opened_at)
        return meter->rivals;
    struct survey survey = neighbours_survey(&meter->neighbours);
    return survey.active_at > bracket->opened_at ? (unsigned)larger(survey.active, 1) : 0;
}

static uint64_t measure(struct meter *meter, struct bracket *bracket) {
    struct timing timing = {
        .rivals = rivals_during(meter, bracket),
        .whole_slices = meter->whole_slices && !bracket->was_idle,
        .weight = bracket->watched ? (unsigned)(bracket->weighted / bracket->watched) : meter->weight,
    };
    struct cost *cost = bracket->cost;
    if (!read_elapsed(meter, bracket, &timing.elapsed))
        return bracket->estimate;
    // The kernel may have ended long before a slow host recorded the end event.
    if (timing.elapsed < 2 * bracket->doubt) {
        cost->untimed = 0;
        return cost->known ? bracket->estimate : timing.elapsed / 2;
    }
    if (cost->tag == bracket->tag && (bracket->telling || !cost->known)) {
        // Once earlier timings have shown a kernel to have grown, those that were
        // launched untimed at its old cost are charged the rest.
        uint64_t skipped = cost->estimate > 2 * bracket->estimate + 20 * US ? bracket->skipped : 0;
        uint64_t actual = cost_learn(cost, timing);
        return actual + skipped * saturating_subtract(actual, bracket->estimate);
    }
    return bracket->estimate < SHORT_KERNEL && cost->tag == bracket->tag ? bracket->estimate : timing_cost(timing);
}

struct bracket *brackets_oldest(struct meter *meter) {
    return meter->head == meter->tail ? NULL : &meter->brackets[meter->head % BRACKETS];
}

void brackets_collect(struct meter *meter, uint64_t now) {
    for (struct bracket *bracket; (bracket = brackets_oldest(meter)) && bracket->state != BRACKET_OPEN; meter->head++) {
        if (bracket->state == BRACKET_CLOSED) {
            CUresult result = REAL(cuEventQuery, bracket->end);
            if (result == CUDA_ERROR_NOT_READY)
                return;
            uint64_t actual = result == CUDA_SUCCESS ? measure(meter, bracket) : bracket->estimate;
            if (bracket->reserved)
                bucket_correct(meter, bracket->estimate, actual);
        }
        if (bracket->cost->tag == bracket->tag && bracket->cost->being_timed > 0)
            bracket->cost->being_timed--;
        meter->queued -= bracket->queued;
        meter->queued_reserved -= bracket->reserved ? bracket->queued : 0;
        meter->head_since = now;
    }
}

void brackets_drop_context(struct meter *meter, CUcontext context) {
    brackets_collect(meter, now_ns());
    for (uint64_t i = meter->head; i < meter->head + BRACKETS; i++) {
        struct bracket *bracket = &meter->brackets[i % BRACKETS];
        if (bracket->context != context || (i < meter->tail && bracket->state == BRACKET_OPEN))
            continue;
        destroy_event(&bracket->start);
        destroy_event(&bracket->end);
        bracket->state = BRACKET_VOID;
    }
    if (meter->frontier_context == context)
        destroy_event(&meter->frontier);
}
