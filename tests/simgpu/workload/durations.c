#include "durations.h"

#include <err.h>
#include <stdlib.h>

enum { MAX_RUNS = 64 };

static struct run {
    uint64_t ns, count;
} runs[MAX_RUNS];
static uint64_t total, position, random_state;

void durations_read(const char *text, uint64_t seed) {
    random_state = seed;
    char *rest = (char *)text;
    for (struct run *run = runs; run < runs + MAX_RUNS; run++, rest++) {
        run->ns = 1000 * strtoull(rest, &rest, 10);
        total += run->count = *rest == 'x' ? strtoull(rest + 1, &rest, 10) : 1;
        if (*rest != ',')
            break;
    }
    if (*rest || !total)
        errx(2, "\"%s\" is not like 20x127,6000, with at most %d parts", text, MAX_RUNS);
}

uint64_t durations_next(void) {
    uint64_t index = position++;
    if (random_state)
        index = (random_state = random_state * UINT64_C(6364136223846793005) + 1442695040888963407) >> 33;
    const struct run *run = runs;
    for (index %= total; index >= run->count; run++)
        index -= run->count;
    return run->ns;
}
