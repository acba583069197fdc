// How much of the GPU's time other processes had while this one had work. The GPU
// serves processes in turn, so a light one gets all that it asks for, and the
// backlogged ones get equal parts of the rest. Each process publishes which kind it
// is, and a light one publishes its work too.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "clock.h"

// A little more than a time slice of the GPU.
#define SLICE (3 * MS)

// What all other processes on the GPU, this share's too, are doing.
struct activity {
    // Those that had work since the last survey, and the two kinds that have it now.
    unsigned active, backlogged, light;
    // Until when any had work, or will have.
    uint64_t active_until;
    // All the light work that they have published, and about how much has yet to run.
    uint64_t light_work, light_left;
};

// A length of time, and how much of it the light and the backlogged neighbours had.
struct division {
    uint64_t time, light, backlogged;
};

struct contention {
    // Until when any other process had work, and how many had.
    uint64_t active_until;
    unsigned rivals;
    // This process had work in the last interval.
    bool running;
    // The light work that they have published, how much of it is yet to be counted,
    // and the time in which it may have run beside this process's.
    uint64_t light_work, light_room;
    int64_t light_due;
    // Since a launch last ended, and up to then.
    struct division surveyed, latest;
};

// Divides an interval. has_work says that this process has work at its end.
void contention_add(struct contention *contention, const struct activity *others, uint64_t interval, bool has_work);

// The division that holds for a launch that has just ended.
const struct division *contention_for_launch(struct contention *contention);
