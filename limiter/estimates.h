// What each kernel has taken lately, at each shape of launch. An estimate is only
// an advance on the charge, and says how much of the kernel may be queued.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "clock.h"

struct mean {
    uint64_t sum, count;
};

struct estimate {
    _Atomic uint64_t tag;
    // For launches to read. peak is the longest of the last few seconds, and
    // mean_charge leaves out what other streams paid for.
    _Atomic uint64_t mean, mean_charge, shortest, peak, count;
    // The rest belongs to whoever settles timings.
    uint64_t learned_tag, peak_at, alone_at, longest_alone;
    struct mean all, charges, alone;
};

// A launch that no other process has been seen to disturb.
struct alone_sample {
    struct estimate *estimate;
    uint64_t tag, start, taken;
};

enum { ESTIMATE_BITS = 12, ALONE_SAMPLES = 1024 };

struct estimates {
    struct estimate entries[1 << ESTIMATE_BITS];
    struct alone_sample offered[ALONE_SAMPLES];
    unsigned offered_begin, offered_end;
};

// work is a function or a graph, and shape tells its launches apart.
static inline uint64_t estimate_tag(const void *work, uint64_t shape) {
    return ((uintptr_t)work + shape * UINT64_C(0xff51afd7ed558ccd)) * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

// Returns the entry of a tag, which may displace another's. It takes no lock.
struct estimate *estimate_of(struct estimates *estimates, uint64_t tag);

// Adds what a launch took, and was charged.
void estimate_learn(struct estimate *estimate, uint64_t tag, uint64_t taken, uint64_t charge, uint64_t now);

// Only short launches fit in a neighbour's short pauses. So one shows what is usual
// only if a long one would have been undisturbed too. The second of these learns
// from those offered that started between two moments, and keeps the later ones.
void estimates_offer_alone(struct estimates *estimates, struct alone_sample sample);
void estimates_learn_alone(struct estimates *estimates, uint64_t from, uint64_t to, uint64_t now);

struct usual {
    uint64_t mean, longest;
};

// Sets *usual to what the kernel takes undisturbed, if that was seen lately.
bool estimate_alone(const struct estimate *estimate, uint64_t tag, uint64_t now, struct usual *usual);
