// Wraps one function of the driver, and dlsym, as a profiler might.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void *find_next(const char *name) {
    __typeof__(dlsym) *real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5") ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    void *volatile found = real(RTLD_NEXT, name);
    return found;
}

int cuInit(unsigned flags) {
    dprintf(1, "traced cuInit ");
    return ((__typeof__(cuInit) *)find_next("cuInit"))(flags);
}

void *dlsym(void *handle, const char *name) {
    if (strcmp(name, "run") == 0)
        dprintf(1, "traced dlsym ");
    return ((__typeof__(dlsym) *)find_next("dlsym"))(handle, name);
}
