// What each kernel costs, at each shape of launch, as measured so far. Long ones
// are timed at every launch, and short ones now and then.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "clock.h"

// Just under the usual time slice: a shorter kernel often runs undisturbed.
#define SHORT_KERNEL (1900 * US)

// Threads update these without a lock. A lost update costs one more timing.
struct cost {
    _Atomic uint64_t tag, estimate;
    // About the shortest recent time, and the longest with no neighbour at work.
    _Atomic uint64_t floor, ceiling;
    // The mean, with each time weighted by its length: how long the one is that
    // a neighbour interrupts.
    _Atomic uint64_t typical;
    // Launches until the next timing, and timings that are to follow at once.
    _Atomic int32_t untimed, suspect;
    _Atomic int32_t being_timed, skipped;
    // Disturbed timings in a row, and how far clean ones have lately outweighed them.
    _Atomic uint8_t disturbed, confidence;
    // clean means that the estimate is from timings with no neighbour at work.
    _Atomic bool known, clean, collective;
};

enum { COST_BITS = 12 };

struct costs {
    struct cost entries[1 << COST_BITS];
};

// Returns the entry of a kernel or graph, which may displace another's.
struct cost *cost_of(struct costs *costs, void *work, bool is_kernel, uint64_t shape);

struct timing {
    uint64_t elapsed;
    // How many other processes had work, and this one's part of the time, in 1024ths.
    unsigned rivals, weight;
    // Any interruption was a whole slice, not the end of one or a short kernel.
    bool whole_slices;
};

// Returns the GPU time that a timing stands for.
uint64_t timing_cost(struct timing timing);

// The same, for a timing that says something about its kernel.
uint64_t cost_learn(struct cost *cost, struct timing timing);

// Whether more launches should wait for the timings under way. A kernel that
// turns out far longer than expected must not be queued by the thousand.
static inline bool cost_awaits_timing(const struct cost *cost) {
    int32_t most = !PEEK(cost->known) ? 1 : PEEK(cost->suspect) > 0 ? 2 : 6;
    return PEEK(cost->being_timed) >= most && PEEK(cost->estimate) < MS / 2;
}

// Whether a moment alone on the GPU is needed to know the kernel well.
bool cost_wants_clean_timing(const struct cost *cost);

// Counts a launch, and says whether to time it.
bool cost_due(struct cost *cost, uint64_t now);
