#include "stalls.h"

#include <errno.h>
#include <time.h>

enum { SECOND = 1000000000 };

static _Atomic uint64_t first, stall;

static uint64_t clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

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
    if (into < each)
        clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){(time_t)((each - into) / SECOND), (long)((each - into) % SECOND)}, NULL);
    return 0;
}
