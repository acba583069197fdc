// A set of the driver's code handles, with one flag for each. Reading takes no
// lock and writes nothing. Beside a writer it may miss a key that is there, but
// never finds one that isn't.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "driver_types.h"

// What a handle dies with: a module or library, and a context. A handle whose
// owner is not known is dropped at every unload.
struct origin {
    const void *owner;
    CUcontext context;
};

struct handle_slots {
    unsigned shift;
    size_t mask;
    struct origin *origins;
    // A key with its flag in the lowest bit, or 0.
    _Atomic uint64_t words[];
};

struct handle_table {
    struct handle_slots *_Atomic slots;
    size_t count;
};

enum handle_state { HANDLE_ABSENT, HANDLE_PLAIN = 2, HANDLE_FLAGGED = 3 };

// A hash of 62 bits stands for the pair, so that one load reads a whole entry.
static inline uint64_t handle_key(const void *handle, uint64_t detail) {
    uint64_t mixed = ((uintptr_t)handle + detail * UINT64_C(0xff51afd7ed558ccd)) * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed & ~(uint64_t)HANDLE_FLAGGED) | HANDLE_PLAIN;
}

static inline enum handle_state handle_find(struct handle_table *table, uint64_t key) {
    struct handle_slots *slots = atomic_load_explicit(&table->slots, memory_order_acquire);
    if (!slots)
        return HANDLE_ABSENT;
    for (size_t i = key >> slots->shift;; i = (i + 1) & slots->mask) {
        uint64_t word = atomic_load_explicit(&slots->words[i], memory_order_relaxed);
        if (__builtin_expect((word ^ key) <= 1, 1))
            return word & HANDLE_FLAGGED;
        if (!word)
            return HANDLE_ABSENT;
    }
}

// Waits for a writer, and so misses nothing.
enum handle_state handle_find_surely(struct handle_table *table, uint64_t key);

// Adds or replaces an entry. With no memory for it, the key stays absent.
void handle_add(struct handle_table *table, uint64_t key, bool flag, struct origin origin);

// Both fields are NULL for an absent key.
struct origin handle_origin(struct handle_table *table, uint64_t key);

// Drops the entries of ended's owner or, if it has none, of its context.
void handle_drop(struct handle_table *table, struct origin ended);
