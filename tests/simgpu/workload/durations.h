// The lengths of a workload's kernels.
#pragma once

#include <stdint.h>

// Reads microseconds like "20x127,6000": 127 kernels of 20, then one of 6000,
// over and over. With a seed, they are drawn at random in those proportions.
void durations_read(const char *text, uint64_t seed);

// The nanoseconds of the next kernel.
uint64_t durations_next(void);
