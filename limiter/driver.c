#include "driver.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "interpose.h"
#include "linker.h"

const char *const driver_sonames[LIBRARY_COUNT] = {"libcuda.so.1", "libnvidia-ml.so.1"};

const struct driver_symbol driver_symbols[FN_COUNT] = {
#define HOOK(library, symbol, ...) {#symbol, LIBRARY_##library, symbol},
#define CALL(library, symbol, ...) {#symbol, LIBRARY_##library, NULL},
#include "hooks.def"
};

static void *_Atomic handles[LIBRARY_COUNT];
void *_Atomic driver_addresses[FN_COUNT];

enum driver_function driver_function_named(const char *name) {
    if (!looks_like_driver_name(name))
        return FN_COUNT;
    enum driver_function function = 0;
    while (function < FN_COUNT && strcmp(driver_symbols[function].name, name) != 0)
        function++;
    return function;
}

// Calls by which a program tries a driver. They leave the limiter with nothing of it.
static bool is_probe(enum driver_function function) {
    return function == FN_cuInit || function == FN_cuGetProcAddress || function == FN_cuGetProcAddress_v2;
}

// A library that is in use stays loaded, because the limiter's thread calls it.
void *driver_resolve(enum driver_function function) {
    enum driver_library library = driver_symbols[function].library;
    void *address = interposed_function(function);
    if (!address)
        return NULL;
    if (!handles[library] && !is_probe(function)) {
        int saved_errno = errno;
        handles[library] = linker_open(interposed_path(library), RTLD_LAZY | RTLD_NOLOAD);
        errno = saved_errno;
    }
    return driver_addresses[function] = address;
}

// Where the program names the driver's folder itself, as under Nix, the
// limiter's own search doesn't reach it.
static void *open_beside_cuda(const char *soname) {
    const char *cuda = interposed_path(LIBRARY_CUDA), *slash = cuda ? strrchr(cuda, '/') : NULL;
    char path[PATH_MAX];
    if (!slash || snprintf(path, sizeof path, "%.*s/%s", (int)(slash - cuda), cuda, soname) >= (int)sizeof path)
        return NULL;
    return linker_open(path, RTLD_LAZY);
}

bool driver_load_nvml(void) {
    if (!handles[LIBRARY_NVML]) {
        int saved_errno = errno;
        const char *soname = driver_sonames[LIBRARY_NVML];
        void *handle = linker_open(soname, RTLD_LAZY) ?: open_beside_cuda(soname);
        interpose_drivers();
        handles[LIBRARY_NVML] = handle;
        errno = saved_errno;
    }
    return handles[LIBRARY_NVML];
}

void *driver_dependency(const char *name) {
    void *address = linker_symbol(RTLD_DEFAULT, name);
    return address || !handles[LIBRARY_CUDA] ? address : linker_symbol(handles[LIBRARY_CUDA], name);
}

int driver_missing(enum driver_function function) {
    if (driver_symbols[function].library == LIBRARY_NVML)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    return interposed_path(LIBRARY_CUDA) ? CUDA_ERROR_NOT_FOUND : CUDA_ERROR_NOT_INITIALIZED;
}
