#include "stalls.h"

#include <errno.h>
#include <time.h>

#include "../driver/clock.h"

static _Atomic uint64_t first, stall;

void stalls_begin(uint64_t ns) {
    first = clock_now();
    stall = ns;
}

// Takes the place of libc's, for every library of the process.
int nanosleep(const struct timespec *length, struct timespec *left) {
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, length, left);
    if (error) {
        errno = error;
        return -1;
    }
    uint64_t each = stall, into = each ? (clock_now() - first) % (10 * each) : 0;
    if (into < each) {
        struct timespec rest = as_timespec(each - into);
        clock_nanosleep(CLOCK_MONOTONIC, 0, &rest, NULL);
    }
    return 0;
}
