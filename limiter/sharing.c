#include "sharing.h"

#include "brackets.h"
#include "bucket.h"
#include "monitor.h"

#define LIST_INTERVAL (20 * MS)

// A share that is this far behind its reservation asks the others to make way.
// It is more than they usually queue on spare time, so one that keeps up seldom asks.
#define OWED_AFTER (12 * MS)

// A launch or an end this recent suggests more work, though none is seen on the GPU.
#define RECENT (3 * MS)
#define PATIENCE_PERIOD (200 * MS)

// Short of the horizon, because a reader takes the time before it reads.
#define LONGEST_SPAN (ACTIVITY_HORIZON / 4 * 3)

static bool has_rival(const struct meter *meter) {
    const struct budget *budget = meter->budget;
    for (unsigned i = 0; i < meter->neighbours.count; i++) {
        const struct neighbour *other = &meter->neighbours.shares[i];
        if (budget->cores || other->cores || other->priority != budget->lead->share.priority)
            return true;
    }
    return false;
}

static bool turns_suffice(const struct neighbours *neighbours) {
    for (unsigned i = 0; i < neighbours->count; i++)
        if (neighbours->shares[i].cores * (neighbours->count + 1) >= ALL_CORES)
            return false;
    return true;
}

// The time between two events includes other processes' slices. Those with short
// kernels say how much work they have. The rest is divided among the busy.
static void weigh(struct meter *meter, const struct survey *survey, struct bracket *running, uint64_t interval) {
    unsigned with_short = survey->active - (unsigned)smaller(survey->running_long, survey->active);
    uint64_t added = survey->short_work - meter->their_work;
    meter->their_work = survey->short_work;
    meter->their_backlog = survey->active && added < SECOND ? meter->their_backlog + added : 0;
    if (survey->active)
        meter->whole_slices = !with_short || meter->their_backlog > SHORT_KERNEL;
    uint64_t most = interval * with_short / larger(with_short + survey->running_long + (running != NULL), 1);
    uint64_t theirs = smaller(meter->their_backlog, most);
    meter->their_backlog -= theirs;
    meter->weight = (unsigned)(1024 * (interval - theirs) / interval / (1 + survey->running_long));
    if (running) {
        running->weighted += meter->weight * interval;
        running->watched += interval;
    }
}

// A process that waits for each kernel has none queued when we look, and loses
// a slice to its neighbours each time. It may ask them to make way all the same,
// but has the GPU to itself only for its own part of the time.
static bool insists(struct meter *meter, bool recent, uint64_t interval) {
    uint64_t full = PATIENCE_PERIOD * meter->budget->cores / ALL_CORES;
    meter->patience = smaller(meter->patience + interval * meter->budget->cores / ALL_CORES, full);
    if (meter->insisting && recent && meter->contended_at != meter->surveyed_at)
        meter->patience = saturating_subtract(meter->patience, interval);
    meter->insisting = meter->patience >= full / 2 || (meter->insisting && meter->patience > 0);
    return meter->insisting && recent;
}

// Queued work runs on while this thread is kept from the CPU, so what it says
// must last as long. A neighbour would take silence for spare time.
static uint64_t span(const struct meter *meter, const struct bracket *running) {
    uint64_t left = running ? meter->queued - smaller(running->weighted / 1024, running->queued) : 0;
    return smaller(left + ACTIVITY_SPAN, LONGEST_SPAN);
}

static void publish(struct meter *meter, const struct bracket *running, uint64_t interval, uint64_t now) {
    const struct budget *budget = meter->budget;
    struct slot *own = budget->lead->own;
    uint64_t until = now + span(meter, running);
    bool wants = running || meter->waiting_until > now, launched = meter->launched_at + RECENT > now;
    bool recent = launched || meter->head_since + RECENT > now;
    // It stays in the past, for a neighbour that looks late.
    own->active_until = running ? until : launched ? meter->launched_at + ACTIVITY_SPAN : smaller(own->active_until, now);
    own->long_until = running && running->cost->floor >= SHORT_KERNEL ? until : 0;
    own->spare_until = !budget->capped && (wants || recent) ? until : 0;
    if (budget->cores) {
        uint64_t done = running && running->reserved ? smaller(saturating_subtract(now, meter->head_since), running->queued) : 0;
        bool behind = bucket_credit(meter, now) + (int64_t)(meter->queued_reserved - done) > (int64_t)OWED_AFTER;
        bool insisting = insists(meter, behind && recent && !wants, interval);
        bool unsure = running && running->reserved && cost_wants_clean_timing(running->cost);
        own->owed_until = unsure || (behind && (wants || insisting)) ? until : 0;
    }
}

bool sharing_update(struct meter *meter, uint64_t now) {
    if (now - meter->listed_at >= LIST_INTERVAL) {
        neighbours_close(&meter->neighbours);
        neighbours_open(&meter->neighbours, meter->budget);
        meter->listed_at = now;
        meter->needed = meter->budget->capped || has_rival(meter);
        meter->turns_suffice = turns_suffice(&meter->neighbours);
    }
    if (!meter->needed)
        return false;
    uint64_t interval = larger(smaller(now - meter->surveyed_at, ACTIVITY_HORIZON), 1);
    struct bracket *running = brackets_oldest(meter);
    struct survey survey = neighbours_survey(&meter->neighbours);
    meter->surveyed_at = now;
    meter->yields = survey.go_first;
    if (survey.active) {
        meter->rivals = survey.active;
        meter->contended_at = now;
    }
    weigh(meter, &survey, running, interval);
    publish(meter, running, interval, now);
    return running || larger(meter->launched_at, meter->waiting_until) + ACTIVITY_HORIZON > now;
}
