// Stands for a busy host, or a container at its CPU limit.
#pragma once

#include <stdint.h>

// Begins a stall of this length, and another after each nine times as long. A
// thread that wakes in one, the limiter's too, sleeps on until it ends.
void stalls_begin(uint64_t ns);
