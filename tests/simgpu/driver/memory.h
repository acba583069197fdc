// The memory of the simulated GPUs, shared by all processes of the machine.
// As on hardware, what a process holds is free again when it ends.
#pragma once

#include "machine.h"

bool sim_memory_take(const struct sim_gpu *gpu, uint64_t bytes);
void sim_memory_give(const struct sim_gpu *gpu, uint64_t bytes);
uint64_t sim_memory_used(const struct sim_gpu *gpu);

// A GPU's memory as this process is told of it. Under its cgroup's cap, that is the GPU's size.
struct sim_memory_view {
    uint64_t usable, reserved, used, free;
};
struct sim_memory_view sim_memory_view(const struct sim_gpu *gpu);
