// Tells the limiter that libraries have been loaded, with no wrapper round dlopen.
//
// Each library's _init calls __gmon_start__, gprof's entry point, if anything
// defines it. That is after the whole load is relocated and before the library's
// constructors, also under RTLD_DEEPBIND.
#include <string.h>

#include "elf_object.h"
#include "interpose.h"
#include "linker.h"

#if defined(__SANITIZE_ADDRESS__)
void __asan_init(void);
#define START_SANITIZER() __asan_init()
#elif defined(__SANITIZE_THREAD__)
void __tsan_init(void);
#define START_SANITIZER() __tsan_init()
#else
#define START_SANITIZER()
#endif

// The libraries that a program starts with have no RTLD_DEEPBIND.
static _Atomic bool program_started;

static void *choose_own_dlmopen(const struct elf_object *object, const char *name, void *stored, void *unused) {
    (void)object, (void)unused;
    return strcmp(name, "dlmopen") == 0 ? (void *)dlmopen : stored;
}

// Under RTLD_DEEPBIND a library finds the C library's dlmopen before the limiter's.
static int rebind_dlmopen(struct dl_phdr_info *info, size_t size, void *address_in_library) {
    (void)size;
    struct elf_object library = elf_from_segments(info);
    if (!elf_contains(&library, address_in_library))
        return 0;
    if (library.path[0] != '\0' && elf_imports(&library, "dlmopen"))
        elf_rebind(&library, choose_own_dlmopen, NULL);
    return 1;
}

EXPORTED UNSANITIZED void __gmon_start__(void) {
    // A sanitized build gets here before its own constructors.
    START_SANITIZER();
    interpose_drivers();
    if (program_started)
        dl_iterate_phdr(rebind_dlmopen, __builtin_return_address(0));
}

// A program built with -pg has a __gmon_start__ of its own, which libraries find
// first. It has no use for their calls, so they are sent here.
static int take_over_from_gprof(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    struct elf_object program = elf_from_segments(info);
    struct symbol_table table;
    size_t index;
    bool is_program = program.path[0] == '\0';
    if (is_program && elf_find_function(&program, "__gmon_start__", &index) && elf_copy_symbols(&program, &table)) {
        elf_redirect(&program, &table, index, __gmon_start__);
        if (!elf_install_symbols(&program, &table))
            elf_free_symbols(&table);
    }
    return 1;
}

__attribute__((constructor)) static void watch_loads(void) {
    dl_iterate_phdr(take_over_from_gprof, NULL);
    program_started = true;
}
