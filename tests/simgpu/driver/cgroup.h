// The cap that drivers from R615 on keep for a cgroup's memory on one GPU.
//
// Limits are an extended attribute of the cgroup's folder, so they go with it, and kerf-node can set
// them with the driver root read-only. A process is held by the nearest cgroup above it that has any,
// as in the real driver's backend for kernels without dmem. It needs that folder in its sight.
#pragma once

#include "machine.h"

#define NO_MEMORY_LIMIT UINT64_MAX

struct cgroup_limits {
    uint64_t soft, hard;
};

// These take the open folder of a cgroup.
bool cgroup_set_limits(int folder, const struct sim_gpu *gpu, struct cgroup_limits limits);
bool cgroup_get_limits(int folder, const struct sim_gpu *gpu, struct cgroup_limits *limits);
uint64_t cgroup_used(int folder, const struct sim_gpu *gpu);

// Has what this process holds count for its cgroups from now on.
void cgroup_join(void);

// Returns whether this process is capped, and then its cap and what counts against it.
bool cgroup_cap(const struct sim_gpu *gpu, uint64_t *hard, uint64_t *used);
