// The simulator's time, in nanoseconds.
#pragma once

#include <sched.h>
#include <stdint.h>
#include <time.h>

static inline uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline struct timespec as_timespec(uint64_t ns) {
    return (struct timespec){.tv_sec = (time_t)(ns / 1000000000), .tv_nsec = (long)(ns % 1000000000)};
}

// Under the virtual clock, a call that queues work takes the host as long as on hardware.
__attribute__((weak, visibility("default"))) void virtual_clock_spend_call(void);

static inline void virtual_clock_driver_call(void) {
    if (virtual_clock_spend_call)
        virtual_clock_spend_call();
}

// For a thread that polls, and has at least this long to go.
__attribute__((weak, visibility("default"))) void virtual_clock_poll(uint64_t ns);

static inline void clock_poll(uint64_t ns) {
    if (virtual_clock_poll)
        virtual_clock_poll(ns);
    else
        sched_yield();
}
