// Follows a program into the namespaces that dlmopen makes.
//
// Nothing preloaded is in scope there. So the library is loaded as the one
// dependency of a small preloader, which passes each library's start on to here.
// A namespace that loads the driver has a driver of its own, and gets a limiter
// of its own too, which joins the share as another process would.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"
#include "elf_object.h"
#include "linker.h"
#include "preloader.h"
#include "report.h"
#include "search_path.h"

FROM_LIBDL(dlclose);
FROM_LIBDL(dlinfo);

typedef __typeof__(dlmopen) dlmopen_function;

static dlmopen_function *next_dlmopen(void) {
    return linker_symbol(RTLD_NEXT, "dlmopen");
}

static Lmid_t namespace_of(struct link_map *object) {
    Lmid_t namespace = LM_ID_BASE;
    dlinfo(object, RTLD_DI_LMID, &namespace);
    return namespace;
}

static const struct link_map *first_in_namespace(const struct link_map *object) {
    while (object->l_prev)
        object = object->l_prev;
    return object;
}

static bool namespace_has_driver(const struct link_map *member) {
    for (const struct link_map *map = first_in_namespace(member); map; map = map->l_next) {
        struct elf_object object = elf_from_link_map(map);
        for (int library = 0; library < LIBRARY_COUNT; library++)
            if (elf_is_library(&object, driver_sonames[library]))
                return true;
    }
    return false;
}

// By its full path, since the program may have changed its directory.
static void *load_limiter(Lmid_t namespace) {
    struct link_map *self = linker_object_at(load_limiter);
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (!search_path_origin(self, folder))
        return NULL;
    snprintf(path, sizeof path, "%s/%s", folder, basename(self->l_name));
    return next_dlmopen()(namespace, path, RTLD_LAZY);
}

static void on_library_start(void) {
    int saved_errno = errno;
    struct link_map *library = linker_object_at(__builtin_return_address(0));
    if (library && namespace_has_driver(library)) {
        void *limiter = load_limiter(namespace_of(library));
        void (*notify)(void) = limiter ? linker_symbol(limiter, "__gmon_start__") : NULL;
        if (notify) {
            notify();
        } else {
            linker_clear_error();
            report("can't apply the GPU limits in the namespace of %s", library->l_name);
        }
    }
    errno = saved_errno;
}

// Tells a preloader that the system forbids from a library that fails to load.
static bool can_load(int image, const char *path) {
    if (image < 0 || access(path, R_OK) != 0)
        return false;
    void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, image, 0);
    return code != MAP_FAILED && munmap(code, 1) == 0;
}

// The libraries that are bound to the preloader keep it loaded, so it goes when they go.
static void *open_in_new_namespace(const char *file, int flags) {
    int image = preloader_create(file, on_library_start, dlmopen);
    // The dot keeps this name from matching one that the program opens later.
    char path[48];
    snprintf(path, sizeof path, "/proc/self/./fd/%d", image);
    void *preloader = image >= 0 ? next_dlmopen()(LM_ID_NEWLM, path, flags & ~RTLD_NODELETE) : NULL;
    if (!preloader && !can_load(image, path))
        report("can't apply the GPU limits in the namespace of %s: %s", file, strerror(errno));
    if (image >= 0)
        close(image);
    if (!preloader)
        return NULL;
    void *library = next_dlmopen()(namespace_of(preloader), file, flags);
    dlclose(preloader);
    return library;
}

// Each namespace has a C library of its own, and with it a dlerror of its own.
static dlmopen_function *dlmopen_for(struct link_map *caller) {
    if (!caller || namespace_of(caller) == LM_ID_BASE)
        return next_dlmopen();
    for (const struct link_map *map = first_in_namespace(caller)->l_next; map; map = map->l_next) {
        struct elf_object object = elf_from_link_map(map);
        dlmopen_function *found = map->l_ld == _DYNAMIC ? NULL : elf_find_function(&object, "dlmopen", NULL);
        if (found)
            return found;
    }
    return next_dlmopen();
}

// Called by dlsym_entry.S. A load that fails is left to the real dlmopen, so
// that the error is the one that the program would have had.
dlmopen_function *before_dlmopen(Lmid_t namespace, const char *file, int flags, void *return_address, void **result) {
    int saved_errno = errno;
    struct link_map *caller = linker_object_at(return_address);
    char buffer[PATH_MAX];
    *result = NULL;
    if (namespace == LM_ID_NEWLM && file && *file && !(flags & RTLD_NOLOAD))
        *result = open_in_new_namespace(caller ? search_path_resolve(caller, file, buffer) : file, flags);
    dlmopen_function *real = *result ? NULL : dlmopen_for(caller);
    errno = saved_errno;
    return real;
}
