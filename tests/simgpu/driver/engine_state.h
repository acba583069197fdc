// What the processes of a machine share about its GPUs' time.
#pragma once

#include "machine.h"

enum { QUEUES = 32, MARKS = 4096, WAITS = 4096, ROUNDS = 4096 };

struct queue {
    // One more than its process's row, or 0 if it is free.
    int row, minor;
    uint64_t submitted, done, busy, longest;
    uint64_t first_mark, marks, first_wait, waits;
    bool unordered;
    struct mark {
        uint64_t position, time;
    } mark[MARKS];
    struct meeting {
        uint64_t position, round, ranks;
    } wait[WAITS];
};

struct engines {
    // A spin lock: one more than the row that holds it.
    _Atomic int holder;
    int queues_used;
    uint64_t swept_at, arrivals[ROUNDS];
    struct engine {
        uint64_t time, slice_left;
        int current;
    } gpu[MAX_GPUS];
    struct queue queue[QUEUES];
};
