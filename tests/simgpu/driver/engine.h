// This process's work on the simulated GPUs, whose time all processes of the
// machine share.
#pragma once

#include "engine_state.h"

// An operation that has been submitted. All zero is one that ended long ago.
struct ticket {
    // One more than the index of its channel.
    int channel;
    uint64_t number;
};

// Puts an operation after the stream's last one, and makes it the last. It
// blocks while the stream is full, as a launch does on hardware.
void engine_submit(const struct sim_gpu *gpu, struct ticket *last, struct operation operation);

// An event's place in its stream, and when it fired.
struct mark {
    struct ticket ticket;
    uint64_t time;
};

void engine_mark(const struct sim_gpu *gpu, struct ticket *last, struct mark *mark);

// Returns 0 until the event has fired.
uint64_t engine_time_of(struct mark *mark);

// Call it before a mark is freed.
void engine_forget(struct mark *mark);

// Waits for the stream's last operation, an event, or all that the process has submitted.
void engine_wait(const struct sim_gpu *gpu, const struct ticket *ticket);
void engine_wait_for_all(const struct sim_gpu *gpu);

// How long the GPU has really run this process's kernels, and as of when.
uint64_t engine_busy(const struct sim_gpu *gpu, uint64_t *now);
