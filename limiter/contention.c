#include "contention.h"

#include <stdlib.h>

#include "size.h"

// The sum of the published work leaps by more when a process comes or goes.
#define MOST_PUBLISHED (100 * MS)

// Light work is published early or late, so each interval takes as much of it as
// the GPU's turns allow.
static uint64_t take_light_work(struct contention *contention, const struct activity *others, uint64_t interval, bool has_work) {
    int64_t published = (int64_t)(others->light_work - contention->light_work);
    int64_t due = llabs(published) < (int64_t)MOST_PUBLISHED ? contention->light_due + published : 0;
    uint64_t light = larger(others->active - others->backlogged, 1);
    uint64_t slices = part_of(interval, light, light + others->backlogged + contention->running);
    uint64_t room = (contention->running ? contention->light_room : 0) + (others->active > others->backlogged ? slices : 0);
    uint64_t taken = smaller(due > 0 ? (uint64_t)due : 0, smaller(slices, room));
    contention->light_work = others->light_work;
    contention->light_room = contention->running ? smaller(room - taken, SLICE * light) : 0;
    // The rest ran while this process was idle, unless it is still to run.
    int64_t most = (int64_t)(contention->light_room + (has_work ? SLICE * others->light : others->light_left)), least = -(int64_t)SLICE;
    due -= (int64_t)taken;
    contention->light_due = due > most ? most : due < least ? least : due;
    return taken;
}

void contention_add(struct contention *contention, const struct activity *others, uint64_t interval, bool has_work) {
    uint64_t light = take_light_work(contention, others, interval, has_work);
    struct division last = {interval, light, part_of(interval - light, others->backlogged, others->backlogged + 1)};
    struct division *sum = &contention->surveyed;
    if (contention->running) {
        *sum = (struct division){sum->time + last.time, sum->light + last.light, sum->backlogged + last.backlogged};
    } else {
        *sum = (struct division){0};
        contention->latest = last;
    }
}

const struct division *contention_for_launch(struct contention *contention) {
    if (contention->surveyed.time) {
        contention->latest = contention->surveyed;
        contention->surveyed = (struct division){0};
    }
    return &contention->latest;
}
