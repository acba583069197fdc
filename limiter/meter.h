// This process's use of one GPU's time.
#pragma once

#include <pthread.h>

#include "costs.h"
#include "neighbours.h"

// A launch between two events.
struct bracket {
    CUevent start, end;
    // Of the events.
    CUcontext context;
    enum { BRACKET_OPEN, BRACKET_CLOSED, BRACKET_VOID } state;
    struct cost *cost;
    uint64_t tag, opened_at;
    // What it was charged, and that with the untimed launches before it.
    uint64_t estimate, queued;
    // The untimed launches of the same kernel that it stands for.
    uint64_t skipped;
    // Host time that the GPU spent waiting between the events, and that it may have.
    uint64_t idle, doubt;
    // The sums for the mean of the meter's weight while it ran.
    uint64_t weighted, watched;
    // Paid from the reservation, not from spare time.
    bool reserved;
    // The start event had fired when the launch was done.
    bool was_idle;
    // No untimed work of another stream can be inside it.
    bool telling;
};

enum { BRACKETS = 512 };

struct meter {
    struct budget *budget;
    // The longest that a launch is held for what was used before it.
    uint64_t longest_debt;

    // The monitor tells launches whether to be paced at all, and to leave spare time.
    _Atomic bool needed, yields;
    // Every neighbour gets its cores from the GPU's own turns, however much is queued here.
    _Atomic bool turns_suffice;

    // Launches tell each other and the monitor.
    _Atomic uint64_t launched_at, waiting_until, untimed_work, mixed_streams_at, woke_late_at;
    _Atomic uintptr_t last_stream;
    _Atomic bool last_was_timed, time_next;

    // Guards the rest. It is never held across a launch.
    pthread_mutex_t mutex;
    struct bracket brackets[BRACKETS];
    uint64_t head, tail, head_since;
    _Atomic uint64_t queued;
    uint64_t queued_reserved;
    // The latest end so far. Work that overlaps it is paid for already.
    CUevent frontier;
    CUcontext frontier_context;

    // What the monitor knows of other processes.
    struct neighbours neighbours;
    uint64_t listed_at, surveyed_at, contended_at, their_work, their_backlog;
    unsigned rivals, weight;
    uint64_t patience;
    bool whole_slices, insisting;

    struct costs costs;
};
