// Shares that are at their cores take turns. One that has run out of credit rests
// until it has saved up a turn, claims the GPU when no other has, and starts when
// the work that others had queued has ended. Its launches are then timed
// undisturbed. It never waits so long that it loses credit.
#pragma once

#include "meter.h"

// For a launch: returns how long to wait, or 0 if the advance has been paid from the reservation.
uint64_t turns_reserve(struct meter *meter, uint64_t advance, uint64_t now);

// Whether the share has so much credit that it is evidently not at its cores.
bool turns_overdue(const struct meter *meter, uint64_t now);

enum turn_claim {
    NO_CLAIM,
    // The share's turn is due, after that of another. No time is spare.
    WAITING,
    CLAIMING,
};

// For the monitor. wants says that this process has work, or is about to.
enum turn_claim turns_claim(struct meter *meter, bool wants, uint64_t interval, uint64_t now);
