#include "elf_object.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { R_POINTER = R_X86_64_64, R_GOT = R_X86_64_GLOB_DAT, R_PLT = R_X86_64_JUMP_SLOT };
#else
enum { R_POINTER = R_AARCH64_ABS64, R_GOT = R_AARCH64_GLOB_DAT, R_PLT = R_AARCH64_JUMP_SLOT };
#endif

struct elf_object elf_from_segments(const struct dl_phdr_info *info) {
    struct elf_object object = {info->dlpi_name, info->dlpi_addr, NULL, info->dlpi_phdr, info->dlpi_phnum};
    for (int i = 0; i < object.segment_count; i++)
        if (object.segments[i].p_type == PT_DYNAMIC)
            object.dynamic = (Elf64_Dyn *)(object.base + object.segments[i].p_vaddr);
    return object;
}

struct elf_object elf_from_link_map(const struct link_map *map) {
    return (struct elf_object){.path = map->l_name, .base = map->l_addr, .dynamic = map->l_ld};
}

static Elf64_Dyn *entry_of(const struct elf_object *object, Elf64_Sxword tag) {
    for (Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

static size_t number_of(const struct elf_object *object, Elf64_Sxword tag) {
    const Elf64_Dyn *entry = entry_of(object, tag);
    return entry ? entry->d_un.d_val : 0;
}

// glibc turns the tables' offsets into addresses, unless the dynamic section is
// read-only. The string table tells which, since the limiter never moves it.
static void *table_of(const struct elf_object *object, Elf64_Sxword tag) {
    uintptr_t value = number_of(object, tag);
    bool is_offset = value && number_of(object, DT_STRTAB) < object->base;
    return (void *)(is_offset ? object->base + value : value);
}

bool elf_is_library(const struct elf_object *object, const char *soname) {
    const Elf64_Dyn *entry = entry_of(object, DT_SONAME);
    if (entry && strcmp((const char *)table_of(object, DT_STRTAB) + entry->d_un.d_val, soname) == 0)
        return true;
    const char *slash = strrchr(object->path, '/');
    return strcmp(slash ? slash + 1 : object->path, soname) == 0;
}

bool elf_needs(const struct elf_object *object, const struct elf_object *other) {
    const char *names = table_of(object, DT_STRTAB);
    for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++) {
        const char *needed = entry->d_tag == DT_NEEDED ? names + entry->d_un.d_val : NULL;
        if (needed && (elf_is_library(other, needed) || strcmp(other->path, needed) == 0))
            return true;
    }
    return false;
}

Elf64_Sym *elf_symbols(const struct elf_object *object) {
    return table_of(object, DT_SYMTAB);
}

// Only the hash tables tell. The GNU table ends with the chain that starts last.
size_t elf_symbol_count(const struct elf_object *object) {
    const uint32_t *classic = table_of(object, DT_HASH), *gnu = table_of(object, DT_GNU_HASH);
    if (classic || !gnu)
        return classic ? classic[1] : 0;
    uint32_t bucket_count = gnu[0], first_hashed = gnu[1], filter_words = gnu[2], last = 0;
    const uint32_t *buckets = gnu + 4 + 2 * filter_words, *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last)
            last = buckets[i];
    if (last < first_hashed)
        return first_hashed;
    while (!(chains[last - first_hashed] & 1))
        last++;
    return last + 1;
}

void elf_each_function(const struct elf_object *object, elf_visitor *visit, void *context) {
    const Elf64_Sym *symbols = elf_symbols(object);
    const char *names = table_of(object, DT_STRTAB);
    size_t count = elf_symbol_count(object);
    for (size_t i = 0; i < count; i++) {
        // A function that is written in assembly may have no type.
        int type = ELF64_ST_TYPE(symbols[i].st_info);
        if (symbols[i].st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_NOTYPE))
            visit(names + symbols[i].st_name, i, (void *)(object->base + symbols[i].st_value), context);
    }
}

struct search {
    const char *name;
    size_t index;
    void *address;
};

static void match_name(const char *name, size_t index, void *address, void *context) {
    struct search *search = context;
    if (strcmp(name, search->name) == 0)
        *search = (struct search){name, index, address};
}

void *elf_find_function(const struct elf_object *object, const char *name, size_t *index) {
    struct search search = {.name = name};
    elf_each_function(object, match_name, &search);
    if (index)
        *index = search.index;
    return search.address;
}

// With a GNU hash table, the imports come before all that it covers.
bool elf_imports(const struct elf_object *object, const char *name) {
    const Elf64_Sym *symbols = elf_symbols(object);
    const char *names = table_of(object, DT_STRTAB);
    const uint32_t *gnu = table_of(object, DT_GNU_HASH);
    size_t count = gnu ? gnu[1] : elf_symbol_count(object);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].st_shndx == SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return true;
    return false;
}

static const Elf64_Phdr *segment_of(const struct elf_object *object, const void *address) {
    uintptr_t offset = (uintptr_t)address - object->base;
    for (const Elf64_Phdr *segment = object->segments; segment < object->segments + object->segment_count; segment++)
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

bool elf_contains(const struct elf_object *object, const void *address) {
    return segment_of(object, address) != NULL;
}

static uintptr_t page_of(uintptr_t address) {
    return address & -(uintptr_t)getpagesize();
}

// The protection that the dynamic linker left an address with.
static int protection_of(const struct elf_object *object, const void *address) {
    for (const Elf64_Phdr *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uintptr_t start = object->base + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && (uintptr_t)address >= page_of(start) && (uintptr_t)address < page_of(start + segment->p_memsz))
            return PROT_READ;
    }
    Elf64_Word flags = segment_of(object, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

// Other threads may be reading the word, so it is written in one store.
static bool store(const struct elf_object *object, uintptr_t *word, uintptr_t value) {
    int protection = protection_of(object, word);
    bool read_only = !(protection & PROT_WRITE);
    void *page = (void *)page_of((uintptr_t)word);
    if (read_only && mprotect(page, 1, protection | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (read_only)
        mprotect(page, 1, protection);
    return true;
}

// Not from malloc: this may run before the program's allocator is ready.
bool elf_copy_symbols(const struct elf_object *object, struct symbol_table *copy) {
    size_t count = elf_symbol_count(object);
    Elf64_Sym *symbols = mmap(NULL, count * sizeof *symbols, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (symbols == MAP_FAILED)
        return false;
    const Elf64_Sym *original = elf_symbols(object);
    for (size_t i = 0; i < count; i++)
        symbols[i] = original[i];
    *copy = (struct symbol_table){symbols, count};
    return true;
}

void elf_free_symbols(struct symbol_table *copy) {
    munmap(copy->symbols, copy->count * sizeof *copy->symbols);
    *copy = (struct symbol_table){0};
}

// The dynamic linker adds the base again, and the sum wraps round.
void elf_redirect(const struct elf_object *object, struct symbol_table *copy, size_t index, void *address) {
    copy->symbols[index].st_value = (uintptr_t)address - object->base;
}

bool elf_install_symbols(const struct elf_object *object, const struct symbol_table *copy) {
    uintptr_t *entry = &entry_of(object, DT_SYMTAB)->d_un.d_ptr;
    return store(object, entry, *entry + ((uintptr_t)copy->symbols - (uintptr_t)elf_symbols(object)));
}

static bool rebind_range(const struct elf_object *object, const Elf64_Rela *relocations, size_t first, size_t bytes,
                         elf_chooser *choose, void *context) {
    const Elf64_Sym *symbols = elf_symbols(object);
    const char *names = table_of(object, DT_STRTAB);
    bool stored = true;
    for (size_t i = first; relocations && i < bytes / sizeof *relocations; i++) {
        unsigned type = ELF64_R_TYPE(relocations[i].r_info);
        if ((type != R_POINTER && type != R_GOT && type != R_PLT) || relocations[i].r_offset % sizeof(uintptr_t) != 0)
            continue;
        uintptr_t *slot = (uintptr_t *)(object->base + relocations[i].r_offset);
        const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        uintptr_t before = *slot, after = (uintptr_t)choose(object, name, (void *)before, context);
        if (after != before)
            stored &= store(object, slot, after);
    }
    return stored;
}

// The relative relocations come first. They are the bulk, and name no symbol.
bool elf_rebind(const struct elf_object *object, elf_chooser *choose, void *context) {
    bool data = rebind_range(object, table_of(object, DT_RELA), number_of(object, DT_RELACOUNT), number_of(object, DT_RELASZ), choose, context);
    bool calls = rebind_range(object, table_of(object, DT_JMPREL), 0, number_of(object, DT_PLTRELSZ), choose, context);
    return data && calls;
}
