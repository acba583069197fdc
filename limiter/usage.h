// What this process uses of one GPU, and so what it is charged. The hooks count
// what each call takes. NVML's figure for the process, which no neighbour can
// move, is read now and then, and whatever the count misses is charged as well.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct budget;

struct amount {
    uint64_t bytes;
    // Its pages come and go by themselves, and NVML may leave them out.
    bool managed;
    // The driver doesn't show how much it takes for this.
    bool guessed;
};

struct tally {
    uint64_t bytes, managed, guessed, guesses;
};

struct usage {
    // These are under the process's lock.
    struct tally counted, at_reading;
    // NVML's figure less the count: contexts, code, stacks, padding.
    int64_t unseen, expected;
    uint64_t charged;
    // The range of counted.bytes since the last reading.
    uint64_t least, most;
    uint64_t last_applied;
    // What the GPU's free memory and the share's use added up to at the last look.
    uint64_t sum_seen, looked_at, looks_paid_until;

    _Atomic uint64_t readings, next_watch;
    // The bytes of calls that are inside the driver, and of all that have left it.
    _Atomic uint64_t moving, moved;
    // The calls inside the driver that take memory, and that give it back.
    _Atomic unsigned taking, freeing;
};

// These go round a call, on one thread, for as long as the driver and the count
// may differ by bytes. Neighbours that measure free memory are told of a taking.
enum direction { TAKING, FREEING };
void usage_enter(struct budget *budget, enum direction direction, uint64_t bytes);
void usage_leave(struct budget *budget, enum direction direction, uint64_t bytes);

// Counts what the driver is about to take, if that fits.
bool usage_add(struct budget *budget, struct amount amount);

// Counts what the driver has just taken, if that fits. Threads that share it
// count it once, by *paid. On false, give it back and call usage_read.
bool usage_admit(struct budget *budget, struct amount amount, bool *paid);

// Counts what can't be given back, even past the limit.
void usage_force(struct budget *budget, struct amount amount);
void usage_remove(struct budget *budget, struct amount amount);

// Tells the next reading what a call is known to have taken or freed uncounted.
void usage_expect(struct budget *budget, int64_t bytes);

// Makes the charge what NVML lists, even past the limit. Where it doesn't list
// this process's memory, these do nothing.
void usage_read(struct budget *budget);
void usage_read_all(void);
void usage_read_if_guessing(struct budget *budget);

// The same, but a rise that doesn't fit is returned and not charged.
uint64_t usage_verify(struct budget *budget);

// Finds memory that arrived with no call, as in a launch. Call it as often as
// you like, with no lock held: it asks NVML five times a second.
void usage_watch(void);

bool usage_has_managed(struct budget *budget);

struct memory_view {
    uint64_t total, used, available;
};

// How a GPU with these real figures looks from inside the share.
struct memory_view usage_view(struct budget *budget, uint64_t real_total, uint64_t real_available);
