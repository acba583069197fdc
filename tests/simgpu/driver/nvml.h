// What the parts of libnvidia-ml.so.1 share.
#pragma once

#include "machine.h"

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE, DRIVER_NOT_LOADED = 9 };

typedef const struct sim_gpu *device_t;

// NULL until nvmlInit.
extern const struct sim_machine *machine;

#define REQUIRED(condition)         \
    if (!machine)                   \
        return UNINITIALIZED;       \
    if (!(condition))               \
        return INVALID_ARGUMENT

#define OPTIONAL(condition) \
    REQUIRED(condition);    \
    if (machine->minimal)   \
        return NOT_SUPPORTED
