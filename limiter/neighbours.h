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

// What all other processes on the GPU, this share's too, are doing.
struct survey {
    unsigned active, running_long;
    // The latest moment at which any had work.
    uint64_t active_at;
    uint64_t short_work;
    // Another share is owed reserved time, or goes first for spare time.
    bool go_first;
    bool changing;
    // With this process's own.
    uint64_t memory_used, changes;
};

// How far ahead a slot's times may be. Anything later is garbage.
#define ACTIVITY_HORIZON (100 * MS)
#define CHANGE_HORIZON (5 * SECOND)

// Outside Kubernetes, links a share's state file where its neighbours look.
void neighbours_announce(const struct share *share, const char *uuid);

void neighbours_open(struct neighbours *neighbours, const struct budget *budget);
void neighbours_close(struct neighbours *neighbours);

// Shows visit the slot of every other process on the GPU. share is NULL for a
// process of this share.
typedef void slot_visitor(void *context, const struct neighbour *share, const struct slot *slot);
void neighbours_visit(const struct neighbours *neighbours, slot_visitor *visit, void *context);

struct survey neighbours_survey(const struct neighbours *neighbours);
