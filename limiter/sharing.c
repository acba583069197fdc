#include "sharing.h"

#include "bucket.h"
#include "charging.h"
#include "turns.h"

#define LIST_INTERVAL (20 * MS)
#define STALE_SURVEY (3 * MS)

// A launch or an end this recent suggests more work, though none is seen on the GPU.
#define RECENT (3 * MS)

// A process with about two slices of work queued is backlogged, as is one whose
// queue is full of kernels that may last a slice.
#define BACKLOG (4 * MS)

// Short of the horizon, because a reader takes the time before it reads.
#define LONGEST_SPAN (ACTIVITY_HORIZON / 4 * 3)

// A sample stands for about this much GPU time.
#define STRIDE_TIME (2 * MS)
#define QUIET_AFTER (20 * MS)
enum { LONGEST_STRIDE = 256 };

// The lowest bit of a slot's owed_until: the share waits for its turn, and doesn't have it yet.
#define ONLY_WAITING UINT64_C(1)

struct survey {
    const struct meter *meter;
    uint64_t now;
    struct activity others;
    uint64_t competed_at, share_active_at, quiet_at, taken_until;
    bool outranked;
};

static bool competes(const struct budget *budget, const struct neighbour *other) {
    return budget->cores || other->cores || other->priority != budget->lead->share.priority;
}

static bool holds(uint64_t until, uint64_t now) {
    return holds_within(until, now, ACTIVITY_HORIZON);
}

// The latest moment so far at which something held.
static uint64_t reached(uint64_t until, uint64_t now) {
    return until <= now + ACTIVITY_HORIZON ? smaller(until, now) : 0;
}

static void add_activity(struct activity *others, const struct slot *slot, uint64_t surveyed_at, uint64_t now) {
    uint64_t active_until = slot->active_until;
    bool working = holds(active_until, now), backlogged = working && holds(slot->backlogged_until, now);
    others->active += reached(active_until, now) > surveyed_at;
    others->active_until = larger(others->active_until, working ? active_until : reached(active_until, now));
    others->backlogged += backlogged;
    others->light_work += slot->light_work;
    if (working && !backlogged) {
        others->light++;
        others->light_left += saturating_subtract(active_until, now + ACTIVITY_SPAN);
    }
}

static void add_demands(struct survey *survey, const struct neighbour *share, const struct slot *slot) {
    const struct budget *budget = survey->meter->budget;
    uint64_t now = survey->now, active_until = slot->active_until, owed_until = slot->owed_until, spare_until = slot->spare_until;
    if (holds(active_until, now))
        survey->quiet_at = larger(survey->quiet_at, active_until - ACTIVITY_SPAN);
    uint64_t wanted_at = larger(reached(active_until, now), larger(reached(spare_until, now), reached(owed_until, now)));
    if (competes(budget, share))
        survey->competed_at = larger(survey->competed_at, wanted_at);
    bool owed = share->cores && holds(owed_until, now), waits = owed && owed_until & ONLY_WAITING;
    if (owed && !waits)
        survey->taken_until = larger(survey->taken_until, owed_until);
    survey->outranked |= waits || (share->priority < budget->lead->share.priority && holds(spare_until, now));
}

static void add_slot(void *context, const struct neighbour *share, const struct slot *slot) {
    struct survey *survey = context;
    add_activity(&survey->others, slot, survey->meter->surveyed_at, survey->now);
    if (share)
        add_demands(survey, share, slot);
    else
        survey->share_active_at = larger(survey->share_active_at, reached(slot->active_until, survey->now));
}

static void list_neighbours(struct meter *meter, uint64_t now) {
    struct neighbours *neighbours = &meter->neighbours;
    neighbours_close(neighbours);
    neighbours_open(neighbours, meter->budget);
    meter->listed_at = now;
    meter->competitors = false;
    bool slices_suffice = meter->budget->cores * (neighbours->count + 1) < ALL_CORES;
    for (const struct neighbour *other = neighbours->shares; other < neighbours->shares + neighbours->count; other++) {
        meter->competitors |= competes(meter->budget, other);
        slices_suffice &= other->cores * (neighbours->count + 1) < ALL_CORES;
    }
    meter->slices_suffice = slices_suffice;
}

// The work of the streams that run, and don't wait for a copy or each other.
struct backlog {
    bool running;
    // What it should take in all, what is left of that, and of the reserved part.
    uint64_t expected, left, reserved_left;
    // When its oldest launch was made.
    uint64_t oldest;
};

static uint64_t own_part_of(uint64_t time, const struct division *division) {
    return time - part_of(time, division->light + division->backlogged, division->time);
}

static struct backlog measure_backlog(const struct meter *meter, uint64_t now) {
    struct backlog backlog = {.oldest = now};
    const struct contention *contention = &meter->contention;
    uint64_t waiting = 0;
    for (const struct stream_queue *queue = meter->timing.queues; queue; queue = queue->next) {
        if (!stream_runs(meter, queue, now)) {
            waiting += stream_moves(meter, queue, now) ? queue->expected : 0;
            continue;
        }
        uint64_t running = queue->started_at ? saturating_subtract(now, queue->started_at) : 0;
        uint64_t done = smaller(own_part_of(running, &contention->surveyed), queue->first->admission.expected);
        backlog.running = true;
        backlog.expected = larger(backlog.expected, queue->expected);
        backlog.left = larger(backlog.left, queue->expected - done);
        backlog.reserved_left = larger(backlog.reserved_left, saturating_subtract(queue->reserved, done));
        backlog.oldest = smaller(backlog.oldest, queue->first->opened_at);
    }
    backlog.left += backlog.running ? waiting : 0;
    return backlog;
}

// Queued work runs on while this thread is kept from the CPU, so what it says
// must last as long. A neighbour would take silence for spare time.
static void publish(struct meter *meter, uint64_t interval, uint64_t now) {
    const struct budget *budget = meter->budget;
    struct slot *own = budget->lead->own;
    struct backlog backlog = measure_backlog(meter, now);
    uint64_t until = now + smaller(backlog.left + ACTIVITY_SPAN, LONGEST_SPAN);
    uint64_t worked_at = larger(meter->launched_at, meter->ended_at);
    bool wants = backlog.running || meter->waiting_until > now || worked_at + RECENT > now;
    bool queue_full = backlog.running && meter->queue_full_at + MS > now;
    if (!queue_full && backlog.left < BACKLOG && backlog.oldest + 2 * BACKLOG > now)
        meter->backlogged_since = 0;
    else if (!meter->backlogged_since)
        meter->backlogged_since = now;
    // It stays in the past, for a neighbour that looks late.
    own->active_until = backlog.running ? until : worked_at + (meter->mode == SAMPLED ? ACTIVITY_SPAN : 0);
    own->backlogged_until = meter->backlogged_since ? until : 0;
    own->spare_until = !budget->capped && wants ? until : 0;
    enum turn_claim claim = budget->cores && meter->mode == CHARGED ? turns_claim(meter, wants, interval, now) : NO_CLAIM;
    // The end of a turn is given exactly, so that the next follows with no gap and no overlap.
    if (claim == WAITING && !backlog.reserved_left)
        own->owed_until = until | ONLY_WAITING;
    else if (wants || own->owed_until > now)
        own->owed_until = (claim == CLAIMING ? until : now + smaller(backlog.reserved_left, LONGEST_SPAN)) & ~ONLY_WAITING;
    meter->claiming = claim == CLAIMING;
    own->light_work = meter->light_work + (meter->backlogged_since ? 0 : backlog.expected);
}

static void choose_stride(struct meter *meter, uint64_t now) {
    uint64_t interval = now - meter->ended_since;
    if (interval < 8 * STRIDE_TIME && meter->ended < 2 * LONGEST_STRIDE)
        return;
    meter->stride = larger(smaller(meter->ended * STRIDE_TIME / (interval + 1), LONGEST_STRIDE), 1);
    meter->stride_time = meter->stride * interval / larger(meter->ended, 1);
    meter->ended = 0;
    meter->ended_since = now;
}

bool sharing_update(struct meter *meter, uint64_t now) {
    if (now - meter->listed_at >= LIST_INTERVAL)
        list_neighbours(meter, now);
    if (!meter->budget->capped && !meter->competitors) {
        meter->mode = UNPACED;
        // A launch may be waiting for a neighbour that has gone.
        meter->claiming = meter->outranked = false;
        meter->taken_until = meter->quiet_at = 0;
        charging_settle(meter);
        return false;
    }
    uint64_t interval = larger(smaller(now - meter->surveyed_at, ACTIVITY_HORIZON), 1);
    struct survey survey = {.meter = meter, .now = now};
    neighbours_visit(&meter->neighbours, add_slot, &survey);
    meter->surveyed_at = now;
    meter->taken_until = survey.taken_until > now + ACTIVITY_SPAN / 2 ? UINT64_MAX : survey.taken_until;
    meter->outranked = survey.outranked;
    meter->quiet_at = survey.quiet_at;
    meter->competed_at = larger(meter->competed_at, survey.competed_at);
    meter->mode = meter->budget->capped || meter->competed_at + QUIET_AFTER > now ? CHARGED : SAMPLED;
    meter->share_active_at = larger(survey.share_active_at, meter->launched_at);
    charging_update(meter, &survey.others, interval, now);
    publish(meter, interval, now);
    choose_stride(meter, now);
    return meter->timing.queues || larger(meter->launched_at, meter->waiting_until) + ACTIVITY_HORIZON > now;
}

void sharing_catch_up(struct meter *meter, uint64_t now) {
    if (meter->mode == CHARGED && now > meter->surveyed_at + STALE_SURVEY)
        sharing_update(meter, now);
    else
        charging_settle(meter);
}
