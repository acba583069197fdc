// This process's use of one GPU's time.
#pragma once

#include <pthread.h>

#include "contention.h"
#include "launch_timing.h"
#include "neighbours.h"

enum pacing_mode {
    // The share has no cap, and no neighbour that competes with it for time.
    UNPACED,
    // Its competitors are idle. Nothing is charged, and only a sample of the
    // launches is paced, to keep the queue short for when one wakes.
    SAMPLED,
    CHARGED,
};

struct meter {
    struct budget *budget;

    // The monitor tells launches these.
    _Atomic enum pacing_mode mode;
    // How many launches a sample stands for, and the GPU time that they take.
    _Atomic uint64_t stride, stride_time;
    // The most that the share repays, and when any of its processes last had work here.
    _Atomic uint64_t longest_debt, share_active_at;
    // This process claims a turn; another share waits for one, or goes first for spare time.
    _Atomic bool claiming, outranked;
    // When other shares' turns end, which is never until that is near, and when
    // the work that they have queued should.
    _Atomic uint64_t taken_until, quiet_at;
    // Every share gets its cores from the GPU's own slices, however much is queued here.
    _Atomic bool slices_suffice;

    // Launches tell each other and the monitor.
    _Atomic uint64_t launched_at, waiting_until, queue_full_at, woke_late_at;
    // When the share ran out of credit, or 0 once its next turn has begun.
    _Atomic uint64_t resting_since;
    // The most credit that it has had in this turn.
    _Atomic int64_t turn_credit;

    struct estimates estimates;
    struct launch_timing timing;

    // Guards the rest, and the reader's part of timing. A launch that need not wait never takes it.
    pthread_mutex_t mutex;
    // The monitor has it, or is about to.
    _Atomic bool updating;
    struct busy_time busy;
    struct contention contention;
    struct neighbours neighbours;
    uint64_t listed_at, surveyed_at;
    // Whether any neighbour competes for time, and the latest moment at which one wanted it.
    bool competitors;
    uint64_t competed_at;
    // When the latest launch ended, and how many have since a moment.
    uint64_t ended_at, ended, ended_since;
    // How much longer this process counts as having the slice that it got after a pause.
    uint64_t own_slice_left;
    // Since when it has been backlogged, or 0, and all that it was charged while it was not.
    uint64_t backlogged_since, light_work;
    // How long it has lately kept the GPU idle in its turns, and whether that is too long.
    uint64_t idled;
    bool idled_enough;
};

// Whether a stream's launches run, or only wait for their process's next slice.
// Otherwise they wait for a copy or another stream, which may take any time.
static inline bool stream_runs(const struct meter *meter, const struct stream_queue *queue, uint64_t now) {
    if (queue->started_at)
        return true;
    uint64_t since = meter->timing.any_started || queue->front_at > meter->ended_at ? queue->front_at : meter->ended_at;
    unsigned rivals = meter->contention.active_until > since ? meter->contention.rivals : 0;
    // A sample also waits for the untimed launches before it.
    return now < since + (queue->first->admission.launches > 1 ? 50 * MS : MS + rivals * 4 * MS);
}

// Streams that wait for each other run in turn, and are all part of the backlog.
static inline bool stream_moves(const struct meter *meter, const struct stream_queue *queue, uint64_t now) {
    return stream_runs(meter, queue, now) || now < queue->front_at + 16 * MS;
}
