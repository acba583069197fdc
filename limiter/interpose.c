// The driver gets a copy of its symbol table in which the hooks stand for its
// functions. Every search that ends at the driver then finds a hook, whatever
// its scope, and a search that ends elsewhere finds what it always did.
#include "interpose.h"

#include <errno.h>
#include <string.h>

#include "elf_object.h"
#include "linker.h"
#include "report.h"

// Changed only inside dl_iterate_phdr, which lets in one thread at a time.
static struct symbol_table tables[LIBRARY_COUNT];
static const char *_Atomic paths[LIBRARY_COUNT];
static void *_Atomic originals[FN_COUNT];

void *interposed_function(enum driver_function function) {
    return originals[function];
}

const char *interposed_path(enum driver_library library) {
    return paths[library];
}

// The library that has the driver's name, or one that it leaves functions to.
struct driver {
    enum driver_library library;
    struct elf_object object;
    struct symbol_table table;
    bool has_functions;
};

// A table outside its object is a copy, from this libkerf.so or a second one.
static bool is_hooked(const struct elf_object *object) {
    return !elf_contains(object, elf_symbols(object));
}

// As for dlsym, the first library that has a function is the one that counts.
static enum driver_function function_of(const struct driver *driver, const char *name) {
    enum driver_function function = driver_function_named(name);
    if (function == FN_COUNT || driver_symbols[function].library != driver->library)
        return FN_COUNT;
    return !originals[function] || elf_contains(&driver->object, originals[function]) ? function : FN_COUNT;
}

static void notice_function(const char *name, size_t index, void *address, void *context) {
    (void)index, (void)address;
    struct driver *driver = context;
    driver->has_functions |= function_of(driver, name) != FN_COUNT;
}

static void redirect_function(const char *name, size_t index, void *address, void *context) {
    struct driver *driver = context;
    enum driver_function function = function_of(driver, name);
    if (function == FN_COUNT)
        return;
    originals[function] = address;
    if (driver_symbols[function].hook)
        elf_redirect(&driver->object, &driver->table, index, driver_symbols[function].hook);
}

static void *choose_address(const struct elf_object *object, const char *name, void *stored, void *context) {
    const struct driver *driver = context;
    if (!elf_contains(&driver->object, stored))
        return stored;
    enum driver_function function = function_of(driver, name);
    if (function == FN_COUNT || !driver_symbols[function].hook || !originals[function])
        return stored;
    // The driver's calls to itself are part of a call that has been charged.
    if (object->dynamic == driver->object.dynamic)
        return originals[function];
    return stored == originals[function] ? driver_symbols[function].hook : stored;
}

// What was loaded together with the driver is bound to it already.
static int rebind_object(struct dl_phdr_info *info, size_t size, void *driver) {
    (void)size;
    struct elf_object object = elf_from_segments(info);
    if (!elf_rebind(&object, choose_address, driver))
        report("can't hold %s to the GPU limits: %s", object.path, strerror(errno));
    return 0;
}

static bool hook_object(struct driver *driver) {
    if (elf_copy_symbols(&driver->object, &driver->table)) {
        elf_each_function(&driver->object, redirect_function, driver);
        if (elf_install_symbols(&driver->object, &driver->table)) {
            dl_iterate_phdr(rebind_object, driver);
            return true;
        }
        elf_free_symbols(&driver->table);
    }
    report("can't apply the GPU limits to %s: %s", driver->object.path, strerror(errno));
    return false;
}

// A thin library may have the driver's name, and leave most functions to a
// dependency. That may outlive it, so its table is never freed.
static int hook_dependency(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    const struct driver *front = context;
    struct driver dependency = {.library = front->library, .object = elf_from_segments(info)};
    if (elf_needs(&front->object, &dependency.object) && !is_hooked(&dependency.object))
        elf_each_function(&dependency.object, notice_function, &dependency);
    if (dependency.has_functions)
        hook_object(&dependency);
    return 0;
}

static void hook_driver(struct driver *driver) {
    if (!hook_object(driver))
        return;
    tables[driver->library] = driver->table;
    paths[driver->library] = driver->object.path;
    dl_iterate_phdr(hook_dependency, driver);
}

// A program may try one driver, unload it, and load another.
static void forget_driver(enum driver_library library) {
    paths[library] = NULL;
    for (int function = 0; function < FN_COUNT; function++)
        if (driver_symbols[function].library == library)
            originals[function] = driver_addresses[function] = NULL;
    elf_free_symbols(&tables[library]);
}

// The hooks can pass calls on to only one copy. The second is often what the
// first forwards to, and then its calls have been charged already.
static void warn_of_second_copy(enum driver_library library, const char *path) {
    static _Atomic bool warned[LIBRARY_COUNT];
    if (!warned[library])
        report("%s is a second copy of %s: calls that go straight to it are not held", path, paths[library]);
    warned[library] = true;
}

struct survey {
    bool still_loaded[LIBRARY_COUNT];
    struct elf_object unhooked[LIBRARY_COUNT];
};

static int survey_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct survey *survey = context;
    struct elf_object object = elf_from_segments(info);
    for (int library = 0; library < LIBRARY_COUNT; library++) {
        if (!elf_is_library(&object, driver_sonames[library]))
            continue;
        if (elf_symbols(&object) == tables[library].symbols)
            survey->still_loaded[library] = true;
        else if (!is_hooked(&object) && !survey->unhooked[library].dynamic)
            survey->unhooked[library] = object;
    }
    return 0;
}

struct update {
    // The libraries that are known to be fully loaded, by their dynamic sections.
    const Elf64_Dyn *loaded[LIBRARY_COUNT];
    bool finished;
};

// Runs once for each dl_iterate_phdr, to keep the list of objects still.
static int update_drivers(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    static _Atomic unsigned long long changes_seen;
    struct update *update = context;
    unsigned long long changes = info->dlpi_adds + info->dlpi_subs;
    update->finished = true;
    if (changes == changes_seen)
        return 1;
    struct survey survey = {0};
    dl_iterate_phdr(survey_object, &survey);
    for (int library = 0; library < LIBRARY_COUNT; library++) {
        if (survey.still_loaded[library]) {
            if (survey.unhooked[library].dynamic)
                warn_of_second_copy(library, survey.unhooked[library].path);
            continue;
        }
        if (paths[library])
            forget_driver(library);
        struct driver driver = {.library = library, .object = survey.unhooked[library]};
        if (driver.object.dynamic && driver.object.dynamic == update->loaded[library])
            hook_driver(&driver);
        else if (driver.object.dynamic)
            update->finished = false;
        update->loaded[library] = driver.object.dynamic;
    }
    if (update->finished)
        changes_seen = changes;
    return 1;
}

// A library is listed before it is relocated, so one that is seen for the first
// time may still be in another thread's hands.
void interpose_drivers(void) {
    int saved_errno = errno;
    struct update update = {0};
    dl_iterate_phdr(update_drivers, &update);
    while (!update.finished) {
        linker_wait();
        dl_iterate_phdr(update_drivers, &update);
    }
    errno = saved_errno;
}
