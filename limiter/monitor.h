// The limiter's one thread. It starts at the first launch, settles timings, and
// keeps this process and its neighbours informed of each other.
#pragma once

#include "meter.h"

// How long what a process publishes holds, beyond the work that it has queued.
#define ACTIVITY_SPAN (4 * MS)

extern _Atomic bool monitor_idle __attribute__((visibility("hidden")));

// False while no GPU of this process has a cap, or anybody to share time with.
static inline bool monitor_wants_launches(void) {
    return !PEEK(monitor_idle);
}

// The meter of the current context's GPU, or NULL if it has no share.
struct meter *monitor_current_meter(void);

// Call it before a context may end.
void monitor_drop_context(CUcontext context);
