// What the processes of a machine share about its GPUs' time.
#pragma once

#include "machine.h"

enum { QUEUES = 32, CHANNELS = 96, CHANNEL_DEPTH = 2048, ROUNDS = 4096 };

// A process's work on one GPU. The GPU gives each queue a slice in turn.
struct queue {
    // One more than its process's row, or 0 if it is free.
    int row, minor;
    // The time during which any of its kernels ran.
    uint64_t busy;
};

enum operation_kind {
    // Runs beside its process's other streams.
    OPERATION_KERNEL,
    // Fills the GPU, so that those of other streams run one after the other.
    OPERATION_WIDE_KERNEL,
    // Spins until its peers have arrived, and then takes its duration.
    OPERATION_COLLECTIVE,
    // Has an engine of its own, and needs no slice.
    OPERATION_COPY,
    OPERATION_EVENT,
    // Holds up its channel until an operation of another has ended.
    OPERATION_WAIT,
};

struct operation {
    uint64_t duration;
    uint32_t kind;
    // The ranks of a collective, or the channel that is waited for.
    uint32_t peer;
    // The round of a collective, the ticket that is waited for, or when an event fired.
    uint64_t value;
};

// The operations of one stream, which run in order.
struct channel {
    // One more than the index of its queue, or 0 if it is free.
    int queue;
    // The tickets of the oldest operation that has not ended, and of the next.
    uint64_t head, tail;
    // How far the oldest has got, when it came to the front, and the work that is left in all.
    uint64_t progress, front_at, left;
};

struct engines {
    // A spin lock: one more than the row that holds it.
    _Atomic int holder;
    int queues_used, channels_used;
    uint64_t swept_at, arrivals[ROUNDS];
    struct engine {
        uint64_t time, slice_left, switch_left;
        // As in a channel: the queue that has the GPU, or had it last.
        int queue;
    } gpu[MAX_GPUS];
    struct queue queue[QUEUES];
    struct channel channel[CHANNELS];
    struct operation operation[CHANNELS][CHANNEL_DEPTH];
};

// Runs a GPU up to a time. Call it with the lock.
void engines_play(struct engines *all, int minor, uint64_t now);
