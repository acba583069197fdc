// The lookups of kernels. The first of each may load code, and is measured.
// Libraries repeat them before every launch, so a repeat only reads a table.
#include <string.h>

#include "collectives.h"
#include "driver.h"
#include "kernels.h"
#include "overhead.h"

// The lookups that have been made, each under its handle and the context or name
// that it was made with.
static struct handle_table seen;

// The modules, kernels and functions that calls have returned.
static struct handle_table handles;

static CUcontext current_context(void) {
    CUcontext context = NULL;
    REAL(cuCtxGetCurrent, &context);
    return context;
}

static struct origin origin_of(const void *handle) {
    return handle_origin(&handles, handle_key(handle, 0));
}

static void note_origin(const void *handle, struct origin origin) {
    handle_add(&handles, handle_key(handle, 0), false, origin);
}

void kernels_note_module(CUmodule module) {
    note_origin(module, (struct origin){module, current_context()});
}

void kernels_forget(struct origin ended) {
    handle_drop(&seen, ended);
    handle_drop(&handles, ended);
    collectives_forget(ended);
}

#define FIRST_LOOKUP(origin, most, symbol, ...)                   \
    ({                                                            \
        struct measurement measurement;                           \
        overhead_before_code(&measurement, most);                 \
        CUresult found = REAL(symbol, __VA_ARGS__);               \
        overhead_after_code(&measurement, (origin).owner, false); \
        found;                                                    \
    })

__attribute__((noinline)) static CUresult first_kernel_function(CUfunction *function, CUkernel kernel, CUcontext context) {
    struct origin origin = {origin_of(kernel).owner, context};
    CUresult result = FIRST_LOOKUP(origin, LARGEST_KERNEL, cuKernelGetFunction, function, kernel);
    if (result == CUDA_SUCCESS) {
        collectives_inherit(*function, kernel, origin);
        if ((void *)*function != kernel)
            note_origin(*function, origin);
        handle_add(&seen, handle_key(kernel, (uintptr_t)context), false, origin);
    }
    return result;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    CUcontext context = current_context();
    if (!context || handle_find(&seen, handle_key(kernel, (uintptr_t)context)))
        return REAL(cuKernelGetFunction, function, kernel);
    return first_kernel_function(function, kernel, context);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    CUresult result = REAL(cuLibraryGetKernel, kernel, library, name);
    if (result == CUDA_SUCCESS && !handle_find(&handles, handle_key(*kernel, 0))) {
        collectives_note(*kernel, is_collective_name(name), (struct origin){library, NULL});
        note_origin(*kernel, (struct origin){library, NULL});
    }
    return result;
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
    struct origin origin = {library, current_context()};
    uint64_t key = handle_key(library, (uintptr_t)origin.context);
    if (!origin.context || handle_find(&seen, key))
        return REAL(cuLibraryGetModule, module, library);
    CUresult result = FIRST_LOOKUP(origin, LARGEST_MODULE, cuLibraryGetModule, module, library);
    if (result == CUDA_SUCCESS) {
        note_origin(*module, origin);
        handle_add(&seen, key, false, origin);
    }
    return result;
}

// Eight bytes at a time, since mangled names run to hundreds.
static uint64_t hash_name(const char *name) {
    size_t length = strlen(name);
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; length -= sizeof word, name += sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    for (word = 1; length > 0; length--)
        word = word << 8 | (unsigned char)*name++;
    return (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

// A name that the module lacks is remembered too, since programs probe for some.
__attribute__((noinline)) static CUresult first_module_function(CUfunction *function, CUmodule module, const char *name,
                                                                uint64_t key) {
    struct origin origin = origin_of(module);
    CUresult result = FIRST_LOOKUP(origin, LARGEST_KERNEL, cuModuleGetFunction, function, module, name);
    if (result == CUDA_SUCCESS) {
        collectives_note(*function, is_collective_name(name), origin);
        note_origin(*function, origin);
    }
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_FOUND)
        handle_add(&seen, key, is_collective_name(name), origin);
    return result;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!name)
        return REAL(cuModuleGetFunction, function, module, name);
    uint64_t key = handle_key(module, hash_name(name));
    enum handle_state state = handle_find(&seen, key);
    if (state == HANDLE_ABSENT)
        return first_module_function(function, module, name, key);
    CUresult result = REAL(cuModuleGetFunction, function, module, name);
    // Nothing promises that one name always gives the same handle.
    if (state == HANDLE_FLAGGED && result == CUDA_SUCCESS && !is_collective(*function))
        collectives_note(*function, true, origin_of(module));
    return result;
}

CUresult cuFuncLoad(CUfunction function) {
    uint64_t key = handle_key(function, 0);
    if (handle_find(&seen, key))
        return REAL(cuFuncLoad, function);
    struct origin origin = origin_of(function);
    CUresult result = FIRST_LOOKUP(origin, LARGEST_KERNEL, cuFuncLoad, function);
    if (result == CUDA_SUCCESS)
        handle_add(&seen, key, false, origin);
    return result;
}
