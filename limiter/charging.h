// What a launch is charged.
//
// Every launch is timed, and time that overlapping streams share counts once. If
// no other process had work, that time is the charge. Otherwise it includes their
// slices, and the launch pays this process's part of it (see contention.h). Only a
// short launch after a pause can't be divided so, since it may have waited a whole
// slice for a moment's work: it pays what the same kernel takes undisturbed.
#pragma once

#include "meter.h"

// These need the meter's mutex and a relaxed capture mode.

// Notes what the others did in the interval since the last call, and settles.
void charging_update(struct meter *meter, const struct activity *others, uint64_t interval, uint64_t now);

// Charges the launches that have ended.
void charging_settle(struct meter *meter);

// Charges those that a context took with it, up to now.
void charging_settle_context(struct meter *meter, CUcontext context);
