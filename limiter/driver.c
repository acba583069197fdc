#include "driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#else
#error "libkerf.so supports amd64 and arm64"
#endif

// Weak and with no version: before glibc 2.34 they are in libdl, and without
// that a reference with a version, even a weak one, stops the program.
#pragma weak dlopen
#pragma weak dlvsym
#pragma weak dlerror
__asm__(".symver dlopen,dlopen@");
__asm__(".symver dlvsym,dlvsym@");
__asm__(".symver dlerror,dlerror@");

enum library { CUDA, NVML, LIBRARY_COUNT };

static const char *const sonames[LIBRARY_COUNT] = {"libcuda.so.1", "libnvidia-ml.so.1"};

static const struct {
    enum library library;
    const char *symbol;
} functions[FN_COUNT] = {
#define HOOK(library, symbol, ...) {library, #symbol},
#define CALL(library, symbol, ...) {library, #symbol},
#include "hooks.def"
};

static void *_Atomic handles[LIBRARY_COUNT];
static _Atomic bool lacking[FN_COUNT];
void *_Atomic driver_addresses[FN_COUNT];

static void *find_nothing(void *handle, const char *name) {
    (void)handle, (void)name;
    return NULL;
}

UNSANITIZED dlsym_function *real_dlsym(void) {
    static dlsym_function *_Atomic found;
    if (!found && dlvsym)
        found = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    return found ? found : find_nothing;
}

// RTLD_NOLOAD finds the copy that the program chose, even one opened by path
// or with RTLD_LOCAL. The handle is kept, so cached addresses stay valid.
void *driver_resolve(enum driver_function function) {
    if (!dlopen || lacking[function])
        return NULL;
    int saved_errno = errno;
    enum library library = functions[function].library;
    if (!handles[library])
        handles[library] = dlopen(sonames[library], RTLD_LAZY | RTLD_NOLOAD);
    void *address = handles[library] ? real_dlsym()(handles[library], functions[function].symbol) : NULL;
    if (!address)
        dlerror();
    lacking[function] = !address && handles[library];
    errno = saved_errno;
    return driver_addresses[function] = address;
}

bool driver_load_nvml(void) {
    if (!handles[NVML] && dlopen && !(handles[NVML] = dlopen(sonames[NVML], RTLD_LAZY | RTLD_LOCAL)))
        dlerror();
    return handles[NVML];
}

void *driver_dependency(const char *name) {
    void *address = real_dlsym()(RTLD_DEFAULT, name);
    return address || !handles[CUDA] ? address : real_dlsym()(handles[CUDA], name);
}

int driver_missing(enum driver_function function) {
    if (functions[function].library == NVML)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    return handles[CUDA] ? CUDA_ERROR_NOT_FOUND : CUDA_ERROR_NOT_INITIALIZED;
}
