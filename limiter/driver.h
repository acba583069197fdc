// Access to the real driver, underneath the hooks.
#pragma once

#include "driver_types.h"

#define HOOK(library, symbol, base, since, stream, parameters) \
    __attribute__((visibility("default"))) int symbol parameters;
#define CALL(library, symbol, parameters) int symbol parameters;
#include "hooks.def"

enum driver_function {
#define HOOK(library, symbol, ...) FN_##symbol,
#define CALL(library, symbol, ...) FN_##symbol,
#include "hooks.def"
    FN_COUNT
};

// Returns NULL while the driver is not loaded, or when it lacks the function.
void *driver_address(enum driver_function function);

// The error that a call to a missing function gives.
int driver_missing(enum driver_function function);

#define REAL(symbol, ...)                                                   \
    ({                                                                      \
        __typeof__(symbol) *real_function = driver_address(FN_##symbol);    \
        real_function ? real_function(__VA_ARGS__) : driver_missing(FN_##symbol); \
    })

typedef void *dlsym_function(void *handle, const char *name);

// The C library's dlsym, which the limiter's own export hides.
dlsym_function *real_dlsym(void);
