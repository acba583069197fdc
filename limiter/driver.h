// Access to the real driver, underneath the hooks.
#pragma once

#include <stdbool.h>

#include "driver_types.h"

// The hooks are not exported: interpose.c puts them in the driver's own symbol table.
#define HOOK(library, symbol, base, since, stream, parameters) int symbol parameters;
#define CALL(library, symbol, parameters) int symbol parameters;
#include "hooks.def"

enum driver_function {
#define HOOK(library, symbol, ...) FN_##symbol,
#define CALL(library, symbol, ...) FN_##symbol,
#include "hooks.def"
    FN_COUNT
};

enum driver_library { LIBRARY_CUDA, LIBRARY_NVML, LIBRARY_COUNT };

extern const char *const driver_sonames[LIBRARY_COUNT] __attribute__((visibility("hidden")));

extern const struct driver_symbol {
    const char *name;
    enum driver_library library;
    // NULL for a function that is only called.
    void *hook;
} driver_symbols[FN_COUNT] __attribute__((visibility("hidden")));

// A macro, because sanitizers call dlsym before any function may be checked.
#define looks_like_driver_name(name) (((name)[0] == 'c' && (name)[1] == 'u') || ((name)[0] == 'n' && (name)[1] == 'v'))

// Returns FN_COUNT for a name that hooks.def doesn't have.
enum driver_function driver_function_named(const char *name);

extern void *_Atomic driver_addresses[FN_COUNT] __attribute__((visibility("hidden")));
void *driver_resolve(enum driver_function function);

// Returns NULL while the driver is not loaded, or when it lacks the function.
static inline void *driver_address(enum driver_function function) {
    void *address = driver_addresses[function];
    return __builtin_expect(address != NULL, 1) ? address : driver_resolve(function);
}

// Loads NVML, which programs seldom do themselves.
bool driver_load_nvml(void);

// Finds a function that the driver uses and the program may not link.
void *driver_dependency(const char *name);

// The error that a call to a missing function gives.
int driver_missing(enum driver_function function);

#define REAL(symbol, ...)                                                   \
    ({                                                                      \
        __typeof__(symbol) *real_function = driver_address(FN_##symbol);    \
        real_function ? real_function(__VA_ARGS__) : driver_missing(FN_##symbol); \
    })

// Between these two, this thread's calls break no stream capture.
static inline CUstreamCaptureMode capture_relax(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    REAL(cuThreadExchangeStreamCaptureMode, &mode);
    return mode;
}

static inline void capture_restore(CUstreamCaptureMode mode) {
    REAL(cuThreadExchangeStreamCaptureMode, &mode);
}

// Whether work on a stream is recorded in a graph, or refused, instead of run.
static inline bool is_capturing(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = REAL(cuStreamIsCapturing, stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE || (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_FOUND);
}

// What the null stream means in a _ptsz call.
static inline CUstream per_thread(CUstream stream) {
    return stream ? stream : CU_STREAM_PER_THREAD;
}
