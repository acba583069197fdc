#include "preloader.h"

#include <elf.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };
// jmp *2(%rip), and padding.
#define JUMP_CODE {0xff, 0x25, 0x02, 0, 0, 0, 0xcc, 0xcc}
#else
enum { MACHINE = EM_AARCH64 };
// ldr x16, .+8; br x16
#define JUMP_CODE {0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6}
#endif

// The file is mapped twice: as code, and one page further on as data, because
// the dynamic linker writes to the dynamic section.
enum { LARGEST_PAGE = 65536, CLOSE_ON_EXEC = 1 };

#define NAMES "\0__gmon_start__\0dlmopen"
enum { GMON_NAME = 1, DLMOPEN_NAME = sizeof "\0__gmon_start__" };

struct jump {
    unsigned char code[8];
    void *target;
};

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[4];
    Elf64_Dyn dynamic[7];
    Elf64_Sym symbols[3];
    struct hash_table {
        Elf64_Word bucket_count, symbol_count, bucket, chain[3];
    } hash;
    struct jump on_library_start, on_dlmopen;
    char names[sizeof NAMES], file[PATH_MAX];
};

#define AT(field) offsetof(struct image, field)
#define SIZE(field) sizeof((struct image *)NULL)->field
#define SEGMENT(type, flags, offset, address, size) {type, flags, offset, address, address, size, size, LARGEST_PAGE}
#define FUNCTION(name, field) {name, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT, 1, AT(field), SIZE(field)}

static const struct image blank = {
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_DYN,
               .e_machine = MACHINE,
               .e_version = EV_CURRENT,
               .e_phoff = AT(segments),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = SIZE(segments) / sizeof(Elf64_Phdr)},
    .segments = {SEGMENT(PT_LOAD, PF_R | PF_X, 0, 0, sizeof(struct image)),
                 SEGMENT(PT_LOAD, PF_R | PF_W, 0, LARGEST_PAGE, sizeof(struct image)),
                 SEGMENT(PT_DYNAMIC, PF_R | PF_W, AT(dynamic), LARGEST_PAGE + AT(dynamic), SIZE(dynamic)),
                 SEGMENT(PT_GNU_STACK, PF_R | PF_W, 0, 0, 0)},
    .dynamic = {{DT_NEEDED, {AT(file) - AT(names)}},
                {DT_HASH, {AT(hash)}},
                {DT_STRTAB, {AT(names)}},
                {DT_STRSZ, {SIZE(names) + SIZE(file)}},
                {DT_SYMTAB, {AT(symbols)}},
                {DT_SYMENT, {sizeof(Elf64_Sym)}}},
    .symbols = {{0}, FUNCTION(GMON_NAME, on_library_start), FUNCTION(DLMOPEN_NAME, on_dlmopen)},
    // One bucket, whose chain is symbol 1 and then symbol 2.
    .hash = {.bucket_count = 1, .symbol_count = 3, .bucket = 1, .chain = {0, 2, 0}},
    .on_library_start = {.code = JUMP_CODE},
    .on_dlmopen = {.code = JUMP_CODE},
    .names = NAMES,
};

int preloader_create(const char *file, void *on_library_start, void *on_dlmopen) {
    struct image image = blank;
    if (strlen(file) >= sizeof image.file)
        return -1;
    strcpy(image.file, file);
    image.on_library_start.target = on_library_start;
    image.on_dlmopen.target = on_dlmopen;
    // glibc has had memfd_create only since 2.27.
    int memory = (int)syscall(SYS_memfd_create, "kerf-preloader", CLOSE_ON_EXEC);
    if (memory >= 0 && write(memory, &image, sizeof image) != sizeof image) {
        close(memory);
        return -1;
    }
    return memory;
}
