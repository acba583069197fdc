#include "handle_table.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { FIRST_BITS = 8 };

// Not the process's lock, which may be held while a charge waits for its turn.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

// Where a key is, or the free slot where it belongs.
static size_t place_of(const struct handle_slots *slots, uint64_t key) {
    size_t i = key >> slots->shift;
    while (slots->words[i] && (slots->words[i] ^ key) > 1)
        i = (i + 1) & slots->mask;
    return i;
}

static void put(struct handle_slots *slots, size_t place, uint64_t word, struct origin origin) {
    slots->origins[place] = origin;
    slots->words[place] = word;
}

// The old words are never freed, since a reader may still be in them. Together
// they are smaller than the new ones.
static bool grow(struct handle_table *table) {
    struct handle_slots *old = table->slots;
    unsigned shift = old ? old->shift - 1 : 64 - FIRST_BITS;
    size_t size = (size_t)1 << (64 - shift);
    int saved_errno = errno;
    struct handle_slots *grown = calloc(1, sizeof *grown + size * sizeof *grown->words);
    struct origin *origins = calloc(size, sizeof *origins);
    errno = saved_errno;
    if (!grown || !origins) {
        free(grown);
        free(origins);
        return false;
    }
    grown->shift = shift;
    grown->mask = size - 1;
    grown->origins = origins;
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->words[i])
            put(grown, place_of(grown, old->words[i]), old->words[i], old->origins[i]);
    table->slots = grown;
    if (old)
        free(old->origins);
    return true;
}

void handle_add(struct handle_table *table, uint64_t key, bool flag, struct origin origin) {
    lock();
    bool has_room = table->slots && 3 * table->count < table->slots->mask;
    if (has_room || grow(table)) {
        size_t place = place_of(table->slots, key);
        table->count += !table->slots->words[place];
        put(table->slots, place, key | flag, origin);
    }
    unlock();
}

enum handle_state handle_find_surely(struct handle_table *table, uint64_t key) {
    lock();
    enum handle_state state = handle_find(table, key);
    unlock();
    return state;
}

struct origin handle_origin(struct handle_table *table, uint64_t key) {
    struct origin origin = {NULL, NULL};
    lock();
    if (handle_find(table, key))
        origin = table->slots->origins[place_of(table->slots, key)];
    unlock();
    return origin;
}

// Later entries move up into the gap, so that no search ends early at it.
static void remove_at(struct handle_slots *slots, size_t gap) {
    for (size_t i = (gap + 1) & slots->mask; slots->words[i]; i = (i + 1) & slots->mask) {
        size_t home = slots->words[i] >> slots->shift;
        if (((i - home) & slots->mask) >= ((i - gap) & slots->mask)) {
            put(slots, gap, slots->words[i], slots->origins[i]);
            gap = i;
        }
    }
    slots->words[gap] = 0;
}

static bool dies_with(struct origin origin, struct origin ended) {
    return !origin.owner || (ended.owner ? origin.owner == ended.owner : origin.context == ended.context);
}

void handle_drop(struct handle_table *table, struct origin ended) {
    if (!ended.owner && !ended.context)
        return;
    lock();
    struct handle_slots *slots = table->slots;
    for (size_t i = 0; slots && i <= slots->mask; i++) {
        while (slots->words[i] && dies_with(slots->origins[i], ended)) {
            remove_at(slots, i);
            table->count--;
        }
    }
    unlock();
}
