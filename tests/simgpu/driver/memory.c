#include "memory.h"

#include <sched.h>

#include "cgroup.h"
#include "shared.h"

static uint64_t add_up(const struct sim_gpu *gpu, bool only_living) {
    struct table *table = shared_table();
    uint64_t used = 0;
    for (int row = 0, rows = table->rows; row < rows && row < MAX_PROCESSES; row++) {
        uint64_t held = table->held[row][gpu->minor];
        if (held && (!only_living || shared_is_alive(row)))
            used += held;
    }
    return used;
}

static bool over_cap(const struct sim_gpu *gpu) {
    uint64_t hard, used;
    return cgroup_cap(gpu, &hard, &used) && used > hard;
}

// Two processes that race for the last bytes may both back out, so each tries again.
bool sim_memory_take(const struct sim_gpu *gpu, uint64_t bytes) {
    _Atomic uint64_t *own = &shared_table()->held[shared_row()][gpu->minor];
    cgroup_join();
    for (int attempt = 0; attempt < 20 && bytes <= gpu->usable; attempt++, sched_yield()) {
        if (attempt > 0 && add_up(gpu, true) > gpu->usable - bytes)
            continue;
        *own += bytes;
        if (add_up(gpu, attempt > 0) <= gpu->usable && !over_cap(gpu))
            return true;
        *own -= bytes;
    }
    return false;
}

void sim_memory_give(const struct sim_gpu *gpu, uint64_t bytes) {
    shared_table()->held[shared_row()][gpu->minor] -= bytes;
}

uint64_t sim_memory_used(const struct sim_gpu *gpu) {
    uint64_t used = add_up(gpu, true);
    return used < gpu->usable ? used : gpu->usable;
}

struct sim_memory_view sim_memory_view(const struct sim_gpu *gpu) {
    uint64_t used = sim_memory_used(gpu), free = gpu->usable - used, hard;
    if (!cgroup_cap(gpu, &hard, &used))
        return (struct sim_memory_view){gpu->usable, gpu->reserved, used, free};
    uint64_t left = used < hard ? hard - used : 0;
    return (struct sim_memory_view){hard, 0, used, left < free ? left : free};
}
