#include "pacing.h"

#include <errno.h>

#include "bucket.h"
#include "collectives.h"
#include "driver.h"
#include "monitor.h"
#include "sharing.h"
#include "turns.h"

// Queued work can't be taken back, so little is let in on borrowed time.
#define RESERVED_QUEUE (60 * MS)
#define SPARE_QUEUE (8 * MS)

// That runs dry while a thread is kept from the CPU, so one that has woken late
// queues more for a while, and through others' turns, where that costs no lender its cores.
#define STALLED_SPARE_QUEUE (24 * MS)
#define STALL_MEMORY SECOND

// Any kernel may take far longer than it ever has. So few are queued while a share
// is at its cap, where running ahead gains it nothing.
enum { QUEUE_DEPTH = 1024, QUEUE_DEPTH_AT_CAP = 16 };

#define LONGEST_SLEEP (50 * MS)

// No wait on the GPU or on a neighbour lasts longer: the work in the way may
// itself be waiting for this launch.
#define LONGEST_WAIT SECOND

// A sleep takes at least this long, so a shorter wait spins.
#define SHORTEST_SLEEP (60 * US)

struct request {
    struct meter *meter;
    CUstream stream;
    uint64_t since, now;
    struct admission admission;
    // The last wait was for other shares' sake, and not for this one's own queue.
    bool throttled;
};

// Returns how long to wait until the stream has room. Other streams never make it wait.
static uint64_t stream_delay(const struct meter *meter, const struct stream_queue *queue, uint64_t now) {
    if (!queue || !stream_runs(meter, queue, now))
        return 0;
    unsigned running_streams = 0;
    for (const struct stream_queue *other = meter->timing.queues; other; other = other->next)
        running_streams += stream_moves(meter, other, now);
    const struct admission *first = &queue->first->admission;
    uint64_t running = queue->started_at ? saturating_subtract(now, queue->started_at) : 0, done = smaller(running, first->expected);
    uint64_t load = queue->load - first->load * done / (first->expected + 1), room = FULL_QUEUE / running_streams;
    if (load < room || running > smaller(first->expected + LONGEST_WAIT, PEEK(meter->longest_debt)))
        return 0;
    // A part of the least time that the queue can last, and longer the more it is overdue.
    uint64_t draining = part_of(queue->expected - done, load - room / 2, 2 * load);
    if (first->estimate)
        draining = smaller(draining, part_of(draining, PEEK(first->estimate->shortest), PEEK(first->estimate->mean)));
    return clamp(larger(draining, saturating_subtract(now, queue->front_at) / 16), 1, 2 * MS);
}

static uint64_t queue_delay(const struct request *request) {
    struct meter *meter = request->meter;
    if (PEEK(meter->timing.load) < FULL_QUEUE)
        return 0;
    // The monitor is making room already, and to wait for its lock would be a system call.
    if (PEEK(meter->updating))
        return larger((request->now - request->since) / 4, 1);
    pthread_mutex_lock(&meter->mutex);
    int saved_errno = errno;
    CUstreamCaptureMode mode = capture_relax();
    sharing_catch_up(meter, request->now);
    uint64_t delay = stream_delay(meter, timing_queue(&meter->timing, request->stream), now_ns());
    capture_restore(mode);
    errno = saved_errno;
    pthread_mutex_unlock(&meter->mutex);
    return delay;
}

// A kernel that has been timed only a few times is trusted with few launches.
static void weigh(struct admission *admission, uint64_t time, uint64_t queue, uint64_t depth) {
    depth = smaller(depth, 2 + PEEK(admission->estimate->count));
    admission->load = larger(time * FULL_QUEUE / queue, FULL_QUEUE / depth + 1);
}

// Returns 0 if the launch goes on the reservation, or else how long that must wait.
static uint64_t reserve(struct request *request) {
    struct meter *meter = request->meter;
    struct admission *admission = &request->admission;
    uint64_t advance = PEEK(admission->estimate->mean_charge), delay = turns_reserve(meter, advance, request->now);
    if (delay)
        return delay;
    bool capped = meter->budget->capped, at_cap = capped && !turns_overdue(meter, request->now);
    weigh(admission, capped ? PEEK(admission->estimate->peak) : admission->expected, RESERVED_QUEUE, at_cap ? QUEUE_DEPTH_AT_CAP : QUEUE_DEPTH);
    admission->reserved = true;
    admission->advance = advance;
    return 0;
}

// Returns 0 if the launch goes on spare time, or else how long that must wait.
static uint64_t borrow(struct request *request) {
    struct meter *meter = request->meter;
    bool stalls = PEEK(meter->woke_late_at) + STALL_MEMORY > request->now && PEEK(meter->slices_suffice);
    uint64_t turns_end_at = stalls ? 0 : PEEK(meter->claiming) ? UINT64_MAX : PEEK(meter->taken_until);
    uint64_t spare_at = PEEK(meter->outranked) ? UINT64_MAX : turns_end_at;
    if (spare_at > request->now && request->now - request->since < LONGEST_WAIT)
        return smaller(spare_at - request->now, MS / 2);
    weigh(&request->admission, request->admission.expected, stalls ? STALLED_SPARE_QUEUE : SPARE_QUEUE, QUEUE_DEPTH);
    return 0;
}

// Returns 0 once the launch may go, or else how long to wait.
static uint64_t try_admit(struct request *request) {
    struct meter *meter = request->meter;
    struct admission *admission = &request->admission;
    uint64_t delay = queue_delay(request);
    request->throttled = !delay;
    if (delay)
        return delay;
    admission->expected = admission->launches > 1 ? PEEK(meter->stride_time) : PEEK(admission->estimate->mean);
    if (meter->budget->cores && PEEK(meter->mode) == CHARGED && ((delay = reserve(request)) == 0 || meter->budget->capped))
        return delay;
    return borrow(request);
}

static void wait_for(struct request *request, uint64_t delay) {
    struct meter *meter = request->meter;
    POKE(meter->waiting_until, request->now + delay + MS);
    if (request->throttled)
        meter->budget->lead->gpu->throttled += delay;
    else if (PEEK(request->admission.estimate->peak) > SLICE / 2)
        POKE(meter->queue_full_at, request->now + delay);
    uint64_t due = request->now + delay;
    int saved_errno = errno;
    do {
        if (due - request->now >= SHORTEST_SLEEP)
            sleep_for(due - request->now);
    } while ((request->now = now_ns()) < due);
    errno = saved_errno;
    if (request->now > due + SPARE_QUEUE / 2)
        POKE(meter->woke_late_at, request->now);
}

void pacing_before(struct launch *launch, void *work, bool is_kernel, uint64_t shape, CUstream stream) {
    struct meter *meter = monitor_current_meter();
    *launch = (struct launch){.meter = meter, .stream = stream};
    if (!meter || PEEK(meter->mode) == UNPACED || is_capturing(stream) || (is_kernel && is_collective(work)))
        return;
    uint64_t tag = estimate_tag(work, shape), now = now_ns();
    struct request request = {
        .meter = meter, .stream = stream, .since = now, .now = now,
        .admission = {.estimate = estimate_of(&meter->estimates, tag), .tag = tag, .launches = PEEK(monitor_stride) ?: 1},
    };
    for (uint64_t delay; (delay = try_admit(&request));)
        wait_for(&request, smaller(delay, LONGEST_SLEEP));
    struct slot *own = meter->budget->lead->own;
    POKE(meter->launched_at, request.now);
    POKE(own->active_until, larger(PEEK(own->active_until), request.now + ACTIVITY_SPAN));
    launch->advance = request.admission.advance;
    launch->timed = timing_open(&meter->timing, request.admission, stream, request.now);
}

void pacing_after(const struct launch *launch, CUresult result) {
    if (launch->timed)
        timing_close(&launch->meter->timing, launch->timed, launch->stream, result == CUDA_SUCCESS);
    if (result != CUDA_SUCCESS && launch->advance)
        bucket_correct(launch->meter, launch->advance, 0);
}
