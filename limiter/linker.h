// The dynamic linker's own functions, underneath the limiter's overrides.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

// Weak and with no version: before glibc 2.34 they are in libdl, and without
// that a reference with a version, even a weak one, stops the program.
#define FROM_LIBDL(name) \
    extern __typeof__(name) name __attribute__((weak)); \
    __asm__(".symver " #name "," #name "@")

// For code that runs before a sanitizer is ready to check anything.
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))

#define EXPORTED __attribute__((visibility("default")))

// The C library's dlsym, as the limiter calls it.
void *linker_symbol(void *handle, const char *name);

// Both return NULL, and leave no error for dlerror, if they fail.
void *linker_open(const char *file, int flags);
struct link_map *linker_object_at(const void *address);

void linker_clear_error(void);

// Waits until no other thread is inside dlopen or dlclose.
void linker_wait(void);
