// How the processes on a GPU divide its time, with no arbiter: each publishes
// what it is doing and what it is owed, and reads the same of the others.
#pragma once

#include "meter.h"

// How long what a process publishes holds, beyond the work that it has queued.
#define ACTIVITY_SPAN (4 * MS)

// Both need the meter's mutex and a relaxed capture mode.

// Reads the neighbours, charges what has ended, and publishes. Returns whether this process is busy.
bool sharing_update(struct meter *meter, uint64_t now);

// Charges what has ended. It reads the neighbours only if the monitor is late.
void sharing_catch_up(struct meter *meter, uint64_t now);
