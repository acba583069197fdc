// How the processes on a GPU divide its time, with no arbiter: each publishes
// what it is doing and what it is owed, and reads the same of the others.
#pragma once

#include "meter.h"

// Does one round, under the meter's mutex. Returns whether this process is busy.
bool sharing_update(struct meter *meter, uint64_t now);
