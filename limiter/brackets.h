// Times launches with events, and settles their charges when they end.
#pragma once

#include "meter.h"

// Records the start event. Returns NULL if the launch can't be timed.
struct bracket *bracket_open(struct meter *meter, struct cost *cost, uint64_t estimate, bool reserved, bool telling, CUstream stream);

// Records the end event. launched says whether the launch succeeded.
void bracket_close(struct meter *meter, struct bracket *bracket, CUstream stream, bool launched);

// The rest need the meter's mutex, and a relaxed capture mode.

// Settles the brackets that have ended.
void brackets_collect(struct meter *meter, uint64_t now);

// The oldest bracket that has not been settled, or NULL.
struct bracket *brackets_oldest(struct meter *meter);

// Destroys the events of a context. Their launches stay charged at the estimate.
void brackets_drop_context(struct meter *meter, CUcontext context);
