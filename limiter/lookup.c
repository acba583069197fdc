// Hands out hooks to programs that look driver functions up at run time.
#include <dlfcn.h>
#include <string.h>

#include "driver.h"

enum {
    LEGACY = CU_GET_PROC_ADDRESS_LEGACY_STREAM,
    PER_THREAD = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
};

static const struct hook {
    const char *symbol, *base;
    int since, stream;
    enum driver_function function;
    void *address;
} hooks[] = {
#define HOOK(library, symbol, base, since, stream, parameters) \
    {#symbol, #base, since, stream, FN_##symbol, symbol},
#define CALL(...)
#include "hooks.def"
};

static const struct hook *const hooks_end = hooks + sizeof hooks / sizeof *hooks;

UNSANITIZED static const struct hook *hook_named(const char *name) {
    if (!name || !((name[0] == 'c' && name[1] == 'u') || (name[0] == 'n' && name[1] == 'v')))
        return NULL;
    for (const struct hook *hook = hooks; hook < hooks_end; hook++)
        if (strcmp(hook->symbol, name) == 0)
            return hook;
    return NULL;
}

static void *hooked_dlsym(void *handle, const char *name) {
    const struct hook *hook = hook_named(name);
    void *real = driver_address(hook->function);
    void *found = real_dlsym()(handle, name);
    // A program that probes for a function must not find one that only the
    // limiter has.
    if (found == hook->address && !real) {
        // volatile forbids a tail call, which would search after the program.
        void *volatile next = real_dlsym()(RTLD_NEXT, name);
        return next;
    }
    return found && found == real ? hook->address : found;
}

// Called by dlsym_entry.S, which jumps to the result.
UNSANITIZED dlsym_function *choose_dlsym(void *handle, const char *name) {
    return handle != RTLD_NEXT && hook_named(name) ? hooked_dlsym : real_dlsym();
}

static bool is_export(const struct hook *hook, void *function) {
    return function == driver_address(hook->function);
}

// The driver may answer with an inner address instead of the exported one, so
// it is asked what it gives for this very variant.
static bool is_variant(const struct hook *hook, void *function) {
    void *variant = NULL;
    return driver_address(hook->function) &&
           REAL(cuGetProcAddress, hook->base, &variant, hook->since, hook->stream) == CUDA_SUCCESS && variant == function;
}

static void *hook_for(const char *name, void *function, bool (*matches)(const struct hook *, void *)) {
    for (const struct hook *hook = hooks; hook < hooks_end; hook++)
        if ((strcmp(hook->base, name) == 0 || strcmp(hook->symbol, name) == 0) && matches(hook, function))
            return hook->address;
    return NULL;
}

static CUresult substitute_hook(CUresult result, const char *name, void **function) {
    if (result == CUDA_SUCCESS && *function)
        *function = hook_for(name, *function, is_export) ?: hook_for(name, *function, is_variant) ?: *function;
    return result;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    return substitute_hook(REAL(cuGetProcAddress, name, function, version, flags), name, function);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
    return substitute_hook(REAL(cuGetProcAddress_v2, name, function, version, flags, status), name, function);
}
