#include "costs.h"

#include <string.h>

#include "driver.h"
#include "size.h"

// About one timing for each millisecond of work, or each so many launches.
#define WORK_PER_TIMING MS
enum { MOST_UNTIMED = 160, FIRST_TIMINGS = 4, SUSPECT_TIMINGS = 32, MOST_DISTURBED = 64, PROBES = 4 };

enum { CLEAN_TIMING_WORTH = 8, CONFIDENT = 64, MOST_CONFIDENCE = 240, LONG_DISTURBED = 8 };

// What one neighbour's whole turn may plausibly be.
#define SHORTEST_SLICE (800 * US)
#define LONGEST_SLICE (6 * MS)

// NCCL's kernels spin until their peers arrive. Holding one back would stall the
// others, and charging the spin would feed that stall back.
static bool is_collective(void *function) {
    const char *name = NULL;
    if (REAL(cuFuncGetName, &name, function) != CUDA_SUCCESS && REAL(cuKernelGetName, &name, function) != CUDA_SUCCESS)
        return false;
    return name && (strstr(name, "ncclDevKernel") || strstr(name, "ncclKernel"));
}

struct cost *cost_of(struct costs *costs, void *work, bool is_kernel, uint64_t shape) {
    uint64_t tag = ((uintptr_t)work + shape * UINT64_C(0xff51afd7ed558ccd)) * UINT64_C(0x9e3779b97f4a7c15);
    struct cost *group = &costs->entries[(tag >> (64 - COST_BITS)) / PROBES * PROBES], *cost = &group[tag >> 32 & (PROBES - 1)];
    for (int i = 0; i < PROBES; i++) {
        if (PEEK(group[i].tag) == (tag | 1))
            return &group[i];
        if (!PEEK(group[i].tag))
            cost = &group[i];
    }
    cost->known = cost->clean = false;
    cost->ceiling = cost->estimate = cost->untimed = cost->being_timed = cost->skipped = cost->disturbed = cost->confidence = 0;
    cost->floor = SHORT_KERNEL;
    cost->suspect = FIRST_TIMINGS;
    cost->collective = is_kernel && is_collective(work);
    cost->tag = tag | 1;
    return cost;
}

uint64_t timing_cost(struct timing timing) {
    return timing.rivals && timing.elapsed > SHORT_KERNEL ? timing.elapsed * timing.weight / 1024 : timing.elapsed;
}

static bool is_close(uint64_t a, uint64_t b) {
    return larger(a, b) - smaller(a, b) <= b / 16 + 20 * US;
}

// For a short kernel, a neighbour's slice or so more than usual. For a long one
// with a clean estimate, about what dividing the time among the busy gives.
static bool neighbours_explain(const struct cost *cost, struct timing timing) {
    uint64_t usual = cost->estimate, divided = timing_cost(timing);
    if (cost->floor < SHORT_KERNEL && cost->ceiling < 2 * SHORT_KERNEL && usual < SHORT_KERNEL) {
        // One kernel may take different times at one shape.
        uint64_t own = larger(cost->ceiling, timing.whole_slices && cost->confidence < CONFIDENT ? larger(usual, cost->floor + SHORTEST_SLICE) : usual);
        return timing.elapsed > own && !is_close(timing.elapsed, own) && timing.elapsed < own + timing.rivals * LONGEST_SLICE;
    }
    return cost->clean && is_close(cost->floor, usual) && larger(divided, usual) - smaller(divided, usual) < usual / 32 + SHORT_KERNEL;
}

// A disturbed timing is set aside. If all are, the estimate is made anew.
static bool was_disturbed(struct cost *cost, struct timing timing) {
    bool disturbed = cost->known && timing.rivals && neighbours_explain(cost, timing);
    cost->confidence -= disturbed && cost->confidence;
    if (disturbed && ++cost->disturbed < MOST_DISTURBED)
        return true;
    if (disturbed)
        cost->known = cost->clean = false;
    cost->disturbed = 0;
    return false;
}

uint64_t cost_learn(struct cost *cost, struct timing timing) {
    if (was_disturbed(cost, timing)) {
        if (cost->floor >= SHORT_KERNEL)
            return cost->estimate;
        cost->estimate = (15 * cost->estimate + cost->typical) / 16;
        return cost->typical;
    }
    bool clean = !timing.rivals;
    uint64_t actual = timing_cost(timing);
    // A first clean timing of a long kernel replaces what was only inferred.
    uint64_t usual = cost->known && (cost->clean || !clean || cost->floor < SHORT_KERNEL) ? cost->estimate : actual;
    cost->clean = clean;
    if (clean) {
        cost->ceiling = larger(actual, cost->ceiling - cost->ceiling / 64);
        cost->confidence = (uint8_t)smaller(cost->confidence + CLEAN_TIMING_WORTH, MOST_CONFIDENCE);
    }
    cost->floor = cost->known ? smaller(timing.elapsed, 2 * cost->floor + US) : timing.elapsed;
    // A short kernel's estimate also stands for its untimed launches, so it moves slowly.
    uint64_t inertia = cost->suspect <= 0 && actual < SHORT_KERNEL && usual < SHORT_KERNEL ? 16 : 4;
    cost->estimate = ((inertia - 1) * usual + actual) / inertia;
    uint64_t share = cost->known ? smaller(1024 * actual / (inertia * cost->estimate + 1), 1024) : 1024;
    cost->typical = smaller(((1024 - share) * cost->typical + share * actual) / 1024, 4 * cost->estimate);
    cost->known = true;
    if (actual > 2 * usual + 20 * US || 8 * actual + 20 * US < usual)
        cost->suspect = SUSPECT_TIMINGS;
    if (cost->suspect > 0) {
        cost->suspect--;
        cost->untimed = 0;
    }
    return actual;
}

bool cost_wants_clean_timing(const struct cost *cost) {
    return cost->floor < SHORT_KERNEL ? cost->confidence < CONFIDENT : !cost->clean || cost->disturbed > LONG_DISTURBED;
}

bool cost_due(struct cost *cost, uint64_t now) {
    int32_t untimed = PEEK(cost->untimed);
    if (untimed > 0) {
        POKE(cost->untimed, untimed - 1);
        POKE(cost->skipped, PEEK(cost->skipped) + 1);
        return false;
    }
    // The gap varies, so that it can't fall in step with the program.
    uint64_t gap = cost->known && cost->suspect <= 0 ? smaller(WORK_PER_TIMING / (cost->estimate + 1), MOST_UNTIMED) : 0;
    cost->untimed = (int32_t)(gap / 2 + now % (gap / 2 + 1));
    return true;
}
