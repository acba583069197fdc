// The times at which any of a process's kernels ran. Streams overlap, and the
// time that they share is paid for once.
#pragma once

#include <stdint.h>

enum { BUSY_SPANS = 2048 };

// The latest spans, disjoint and in order.
struct busy_time {
    unsigned count;
    struct span {
        uint64_t start, end;
    } spans[BUSY_SPANS];
};

// Adds a span. Returns how much of it was not there yet.
uint64_t busy_time_add(struct busy_time *busy, struct span span);
