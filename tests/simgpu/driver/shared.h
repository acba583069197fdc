// The file that all processes of a simulated machine map. Each has a row, which
// a lock on the byte of that number marks as alive.
#pragma once

#include <stddef.h>

#include "machine.h"

enum { MAX_PROCESSES = 2048, QUEUES = 32, MARKS = 4096, WAITS = 4096, ROUNDS = 4096 };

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

struct table {
    _Atomic int rows;
    _Atomic uint64_t held[MAX_PROCESSES][MAX_GPUS];
    struct engines engines;
};

struct table *shared_table(void);

// This process's row.
int shared_row(void);
bool shared_is_alive(int row);

// The PID of a row's process, or 0 if it is dead or out of sight.
unsigned shared_pid(int row);
