#include "busy_time.h"

#include <string.h>

#include "size.h"

static void move_tail(struct busy_time *busy, unsigned from, unsigned to) {
    memmove(&busy->spans[to], &busy->spans[from], (busy->count - from) * sizeof *busy->spans);
    busy->count += to - from;
}

uint64_t busy_time_add(struct busy_time *busy, struct span span) {
    if (busy->count == BUSY_SPANS)
        move_tail(busy, BUSY_SPANS / 4, 0);
    unsigned after = busy->count;
    while (after && busy->spans[after - 1].start > span.end)
        after--;
    unsigned first = after;
    uint64_t covered = 0;
    for (; first && busy->spans[first - 1].end >= span.start; first--) {
        struct span touched = busy->spans[first - 1];
        covered += touched.end - touched.start;
        span = (struct span){smaller(span.start, touched.start), larger(span.end, touched.end)};
    }
    move_tail(busy, after, first + 1);
    busy->spans[first] = span;
    return span.end - span.start - covered;
}
