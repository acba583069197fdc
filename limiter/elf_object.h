// Reads and changes the linking tables of a loaded program or library.
#pragma once

#include <link.h>
#include <stdbool.h>

struct elf_object {
    const char *path;
    uintptr_t base;
    Elf64_Dyn *dynamic;
    // Only the functions that say so need these.
    const Elf64_Phdr *segments;
    int segment_count;
};

struct elf_object elf_from_segments(const struct dl_phdr_info *info);
struct elf_object elf_from_link_map(const struct link_map *map);

// Whether this is the object's soname, or the name of its file.
bool elf_is_library(const struct elf_object *object, const char *soname);

// Whether an object names another as a dependency.
bool elf_needs(const struct elf_object *object, const struct elf_object *other);

Elf64_Sym *elf_symbols(const struct elf_object *object);
size_t elf_symbol_count(const struct elf_object *object);

// Calls visit for each function that the object exports.
typedef void elf_visitor(const char *name, size_t index, void *address, void *context);
void elf_each_function(const struct elf_object *object, elf_visitor *visit, void *context);

// Returns a function that the object exports, or NULL. index may be NULL.
void *elf_find_function(const struct elf_object *object, const char *name, size_t *index);

bool elf_imports(const struct elf_object *object, const char *name);

// Needs the segments.
bool elf_contains(const struct elf_object *object, const void *address);

// A symbol table that can be edited. The original may share its pages with code.
struct symbol_table {
    Elf64_Sym *symbols;
    size_t count;
};

bool elf_copy_symbols(const struct elf_object *object, struct symbol_table *copy);
void elf_free_symbols(struct symbol_table *copy);
void elf_redirect(const struct elf_object *object, struct symbol_table *copy, size_t index, void *address);

// Has the dynamic linker use the copy from now on. Needs the segments.
bool elf_install_symbols(const struct elf_object *object, const struct symbol_table *copy);

// Replaces each address that the dynamic linker has stored for a symbol by what
// choose returns. Needs the segments.
typedef void *elf_chooser(const struct elf_object *object, const char *name, void *stored, void *context);
bool elf_rebind(const struct elf_object *object, elf_chooser *choose, void *context);
