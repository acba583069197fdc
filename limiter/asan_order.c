// AddressSanitizer's shared runtime ends the program unless it is the first
// library with a name. It fears one that takes malloc from it, which the limiter
// doesn't. An option turns the check off, but a program's own default options
// would replace the limiter's. So the limiter goes nameless while ASan starts.
#include <stddef.h>

#include "linker.h"

// Weak, so that the dynamic linker doesn't become a dependency.
extern struct r_debug _r_debug __attribute__((weak));
__asm__(".symver _r_debug,_r_debug@");

static struct link_map *nameless;
static char *own_name;

// The C library can't be called yet.
UNSANITIZED static bool mentions_asan(const char *name) {
    for (; name && *name; name++)
        if (name[0] == 'a' && name[1] == 's' && name[2] == 'a' && name[3] == 'n')
            return true;
    return false;
}

static void restore_name(void) {
    if (nameless)
        nameless->l_name = own_name;
}

// ASan starts before any constructor. Only an IFUNC's resolver runs earlier.
UNSANITIZED __attribute__((used)) static void (*hide_name(void))(void) {
    struct link_map *self = &_r_debug ? _r_debug.r_map : NULL;
    while (self && self->l_ld != _DYNAMIC)
        self = self->l_next;
    for (const struct link_map *later = self ? self->l_next : NULL; later && !nameless; later = later->l_next) {
        if (mentions_asan(later->l_name)) {
            nameless = self;
            own_name = self->l_name;
            self->l_name = "";
        }
    }
    return restore_name;
}

static void after_asan_start(void) __attribute__((ifunc("hide_name")));

__attribute__((constructor)) static void end_hiding(void) {
    after_asan_start();
}
