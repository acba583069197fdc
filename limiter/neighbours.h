// The other processes on a GPU, as their state files show them. Other shares'
// files are untrusted: they are read with pread, and nothing in them can hold
// this process for long.
#pragma once

#include "budget.h"

enum { MAX_NEIGHBOURS = 128 };

struct neighbours {
    const struct budget *budget;
    unsigned count;
    struct neighbour {
        int file;
        uint64_t section;
        unsigned cores, priority;
    } shares[MAX_NEIGHBOURS];
};

// The memory of all processes on the GPU, this one's too.
struct memory_survey {
    // Another is in a call that takes memory.
    bool changing;
    uint64_t memory_used, changes;
};

// How far ahead a slot's times may be. Anything later is garbage.
#define ACTIVITY_HORIZON (100 * MS)
#define CHANGE_HORIZON (5 * SECOND)

static inline bool holds_within(uint64_t until, uint64_t now, uint64_t horizon) {
    return until > now && until - now <= horizon;
}

// Outside Kubernetes, links a share's state file where its neighbours look.
void neighbours_announce(const struct share *share, const char *uuid);

void neighbours_open(struct neighbours *neighbours, const struct budget *budget);
void neighbours_close(struct neighbours *neighbours);

// Shows visit the slot of every other process on the GPU. share is NULL for a
// process of this share.
typedef void slot_visitor(void *context, const struct neighbour *share, const struct slot *slot);
void neighbours_visit(const struct neighbours *neighbours, slot_visitor *visit, void *context);

struct memory_survey neighbours_survey_memory(const struct neighbours *neighbours);
