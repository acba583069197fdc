// Hands out hooks to programs that look driver functions up at run time.
#include <string.h>

#include "driver.h"
#include "interpose.h"
#include "linker.h"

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

// Called by dlsym_entry.S, which jumps to the result. A driver that was linked
// without _init gives no notice of its loading, and is hooked here.
UNSANITIZED void *before_dlsym(void *handle, const char *name) {
    static void *_Atomic next;
    (void)handle;
    if (name && looks_like_driver_name(name))
        interpose_drivers();
    if (!next)
        next = linker_symbol(RTLD_NEXT, "dlsym");
    return next ?: (void *)linker_symbol;
}

static bool is_export(const struct hook *hook, void *function) {
    return function == interposed_function(hook->function);
}

// The driver may answer with an inner address instead of the exported one, so
// it is asked what it gives for this very variant.
static bool is_variant(const struct hook *hook, void *function) {
    void *variant = NULL;
    return interposed_function(hook->function) &&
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
