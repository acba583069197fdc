#include "pacing.h"

#include <errno.h>

#include "brackets.h"
#include "bucket.h"
#include "driver.h"
#include "monitor.h"

// Queued work can't be taken back, so little is let in on borrowed time.
#define RESERVED_QUEUE (60 * MS)
#define SPARE_QUEUE (8 * MS)

// That runs dry while a thread is kept from the CPU, so one that has woken late
// queues more for a while, where that keeps no lender waiting for its share.
#define STALLED_SPARE_QUEUE (24 * MS)
#define STALL_MEMORY SECOND

#define BATCH (12 * MS)
#define LONGEST_SLEEP (50 * MS)

// No wait on the GPU or on a neighbour lasts longer: the work in the way may
// itself be waiting for this launch.
#define LONGEST_WAIT SECOND

// Returns how long to wait before more work may be queued.
static uint64_t queue_delay(struct meter *meter, const struct cost *cost, uint64_t limit, uint64_t now) {
    if (PEEK(meter->queued) < limit && !cost_awaits_timing(cost))
        return 0;
    CUstreamCaptureMode mode = capture_relax();
    pthread_mutex_lock(&meter->mutex);
    brackets_collect(meter, now);
    const struct bracket *oldest = brackets_oldest(meter);
    uint64_t running = saturating_subtract(now, meter->head_since), delay = 0;
    if (oldest && running < 2 * oldest->queued + LONGEST_WAIT) {
        uint64_t left = meter->queued - smaller(running, oldest->queued);
        if (left >= limit)
            delay = left - limit + MS;
        else if (cost_awaits_timing(cost))
            delay = larger(smaller(running / 8, MS), 20 * US);
    }
    pthread_mutex_unlock(&meter->mutex);
    capture_restore(mode);
    return delay;
}

static uint64_t spare_queue(const struct meter *meter, uint64_t now) {
    bool deep = PEEK(meter->woke_late_at) + STALL_MEMORY > now && PEEK(meter->turns_suffice);
    return deep ? STALLED_SPARE_QUEUE : SPARE_QUEUE;
}

struct admission {
    uint64_t since, now, batch_at;
    // What the reservation was charged, if the launch goes on it.
    uint64_t charged;
    bool reserved;
};

// Returns 0 once the launch may go, or else how long to wait.
static uint64_t try_admit(struct meter *meter, const struct cost *cost, struct admission *admission) {
    const struct budget *budget = meter->budget;
    uint64_t now = admission->now, delay;
    if (budget->cores && now >= admission->batch_at) {
        if ((delay = queue_delay(meter, cost, RESERVED_QUEUE, now)))
            return delay;
        uint64_t estimate = PEEK(cost->estimate);
        if ((admission->reserved = (delay = bucket_take(meter, estimate, now)) == 0)) {
            admission->charged = estimate;
            return 0;
        }
        // Later than needed, so that kernels go in batches: the first and the
        // last of each are timed least exactly when there are neighbours.
        admission->batch_at = now + smaller(delay + bucket_wall_time(meter, budget->capped ? BATCH : BATCH / 3), LONGEST_SLEEP);
    }
    if (budget->capped)
        return admission->batch_at - now;
    if (PEEK(meter->yields) && now - admission->since < LONGEST_WAIT)
        return MS;
    return queue_delay(meter, cost, spare_queue(meter, now), now);
}

static struct admission admit(struct meter *meter, const struct cost *cost) {
    struct admission admission = {.now = now_ns()};
    admission.since = admission.now;
    for (uint64_t delay; (delay = try_admit(meter, cost, &admission));) {
        delay = smaller(delay, LONGEST_SLEEP);
        POKE(meter->waiting_until, admission.now + delay + MS);
        // A wait for the share's own queue is not throttling.
        if (meter->budget->capped ? admission.batch_at > admission.now : PEEK(meter->yields))
            meter->budget->lead->gpu->throttled += delay;
        int saved_errno = errno;
        sleep_for(delay);
        errno = saved_errno;
        uint64_t due = admission.now + delay;
        if ((admission.now = now_ns()) > due + SPARE_QUEUE / 2)
            POKE(meter->woke_late_at, admission.now);
    }
    return admission;
}

// With several streams, a timing tells of its own kernel only if the launch
// before it was timed too.
static bool note_stream(struct meter *meter, CUstream stream, uint64_t now) {
    static __thread char thread_mark __attribute__((tls_model("initial-exec")));
    uintptr_t identity = stream == CU_STREAM_PER_THREAD ? (uintptr_t)&thread_mark : (uintptr_t)stream;
    if (PEEK(meter->last_stream) != identity) {
        POKE(meter->last_stream, identity);
        POKE(meter->mixed_streams_at, now);
    }
    return PEEK(meter->last_was_timed) || now > PEEK(meter->mixed_streams_at) + 2 * RESERVED_QUEUE;
}

static void publish(struct meter *meter, const struct cost *cost, uint64_t estimate, uint64_t now) {
    struct slot *own = meter->budget->lead->own;
    POKE(meter->launched_at, now);
    POKE(own->active_until, larger(PEEK(own->active_until), now + ACTIVITY_SPAN));
    if (PEEK(cost->floor) < SHORT_KERNEL)
        POKE(own->short_work, PEEK(own->short_work) + estimate);
}

void pacing_before(struct launch *launch, void *work, bool is_kernel, uint64_t shape, CUstream stream) {
    struct meter *meter = monitor_current_meter();
    *launch = (struct launch){.meter = meter, .stream = stream};
    if (!meter || !PEEK(meter->needed) || is_capturing(stream))
        return;
    struct cost *cost = cost_of(&meter->costs, work, is_kernel, shape);
    if (PEEK(cost->collective))
        return;
    struct admission admission = admit(meter, cost);
    uint64_t now = admission.now, estimate = admission.reserved ? admission.charged : PEEK(cost->estimate);
    launch->charged = admission.charged;
    publish(meter, cost, estimate, now);

    bool telling = note_stream(meter, stream, now), due = cost_due(cost, now);
    if (due || PEEK(meter->time_next))
        launch->bracket = bracket_open(meter, cost, estimate, admission.reserved, telling, stream);
    if (!launch->bracket)
        POKE(meter->untimed_work, PEEK(meter->untimed_work) + estimate);
    if (due && !telling)
        POKE(cost->untimed, 0);
    POKE(meter->time_next, due && !telling);
    POKE(meter->last_was_timed, launch->bracket != NULL);
}

void pacing_after(const struct launch *launch, CUresult result) {
    if (launch->bracket)
        bracket_close(launch->meter, launch->bracket, launch->stream, result == CUDA_SUCCESS);
    if (result != CUDA_SUCCESS && launch->charged)
        bucket_correct(launch->meter, launch->charged, 0);
}
