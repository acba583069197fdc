#include "turns.h"

#include "bucket.h"

// In credit: what a turn should have; with how much the share claims a turn that
// another has; and what it can't wait beyond.
#define TURN (MOST_CREDIT / 3)
#define IMPATIENT (MOST_CREDIT * 2 / 3)
#define OVERDUE (MOST_CREDIT * 7 / 8)

// A share that has spent this much credit gives up its turn when another claims one.
#define SHORTEST_TURN (MOST_CREDIT / 2)

// A small share has shorter turns, and waits less for others'.
#define LONGEST_REST (50 * MS)
#define LONGEST_REST_FOR_OTHERS (200 * MS)

#define IDLING_PERIOD (200 * MS)

bool turns_overdue(const struct meter *meter, uint64_t now) {
    return bucket_credit(meter, now) >= (int64_t)OVERDUE;
}

static uint64_t time_until_due(const struct meter *meter, uint64_t resting_since, uint64_t now) {
    int64_t credit = bucket_credit(meter, now);
    if (credit < 0)
        return bucket_wall_time(meter, (uint64_t)-credit) + 1;
    return smaller(bucket_wall_time(meter, saturating_subtract(TURN, (uint64_t)credit)), saturating_subtract(resting_since + LONGEST_REST, now));
}

static bool waited_enough(const struct meter *meter, uint64_t resting_since, uint64_t now) {
    return turns_overdue(meter, now) || now > resting_since + LONGEST_REST_FOR_OTHERS;
}

static uint64_t rest_delay(const struct meter *meter, uint64_t resting_since, uint64_t now) {
    uint64_t delay = time_until_due(meter, resting_since, now);
    if (delay || waited_enough(meter, resting_since, now))
        return delay;
    uint64_t free_at = larger(PEEK(meter->quiet_at), PEEK(meter->claiming) ? 0 : PEEK(meter->taken_until));
    return smaller(saturating_subtract(free_at, now), MS / 2);
}

uint64_t turns_reserve(struct meter *meter, uint64_t advance, uint64_t now) {
    uint64_t resting_since = PEEK(meter->resting_since), delay = resting_since ? rest_delay(meter, resting_since, now) : 0;
    if (delay)
        return delay;
    int64_t credit = bucket_credit(meter, now);
    if (resting_since || credit > PEEK(meter->turn_credit))
        POKE(meter->turn_credit, credit);
    bool gives_way = PEEK(meter->taken_until) == UINT64_MAX && PEEK(meter->turn_credit) - credit >= (int64_t)SHORTEST_TURN;
    if (!gives_way && bucket_take(meter, advance, now)) {
        POKE(meter->resting_since, 0);
        return 0;
    }
    POKE(meter->resting_since, now);
    POKE(meter->claiming, false);
    return time_until_due(meter, now, now) + 1;
}

// A share that is below its cores may still ask for the GPU to itself, since each
// of its kernels would otherwise wait for a slice. But it leaves the GPU idle
// then, so it may do that only for its own part of the time.
static bool may_idle(struct meter *meter, bool idling, uint64_t interval) {
    uint64_t most = IDLING_PERIOD * meter->budget->cores / ALL_CORES;
    if (idling && !meter->idled_enough)
        meter->idled += interval;
    meter->idled = saturating_subtract(meter->idled, interval * meter->budget->cores / ALL_CORES);
    meter->idled_enough = meter->idled > (meter->idled_enough ? most / 2 : most);
    return !meter->idled_enough;
}

enum turn_claim turns_claim(struct meter *meter, bool wants, uint64_t interval, uint64_t now) {
    uint64_t resting_since = meter->resting_since;
    int64_t credit = bucket_credit(meter, now);
    bool below_cores = credit >= (int64_t)(MOST_CREDIT - MS) && !meter->backlogged_since;
    bool may_claim = may_idle(meter, wants && below_cores && meter->contention.active_until < now, interval);
    if (!wants || (below_cores && !may_claim) || (resting_since && time_until_due(meter, resting_since, now)))
        return NO_CLAIM;
    if (!resting_since || meter->claiming || meter->taken_until != UINT64_MAX)
        return CLAIMING;
    return credit >= (int64_t)IMPATIENT || waited_enough(meter, resting_since, now) ? CLAIMING : WAITING;
}
