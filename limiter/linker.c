#include "linker.h"

#include <stddef.h>

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#else
#error "libkerf.so supports amd64 and arm64"
#endif

FROM_LIBDL(dladdr1);
FROM_LIBDL(dlerror);
FROM_LIBDL(dlopen);
FROM_LIBDL(dlvsym);

UNSANITIZED void *linker_symbol(void *handle, const char *name) {
    static __typeof__(dlsym) *_Atomic find;
    if (!find && dlvsym)
        find = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC);
    // volatile forbids a tail call: RTLD_NEXT must search after this library.
    void *volatile found = find ? find(handle, name) : NULL;
    return found;
}

void linker_clear_error(void) {
    if (dlerror)
        dlerror();
}

void *linker_open(const char *file, int flags) {
    void *handle = dlopen ? dlopen(file, flags) : NULL;
    if (!handle)
        linker_clear_error();
    return handle;
}

struct link_map *linker_object_at(const void *address) {
    Dl_info info;
    void *map = NULL;
    return dladdr1 && dladdr1(address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

// dladdr takes the lock that those hold.
void linker_wait(void) {
    linker_object_at(linker_wait);
}
