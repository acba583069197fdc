#include "neighbours.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock.h"
#include "formats.h"
#include "size.h"

static void folder_of(const struct share *share, const char *uuid, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", share->gpus_folder, uuid);
}

// Processes of other users must be able to add their links too.
static void make_public_folder(const char *path) {
    if (mkdir(path, 0700) == 0)
        chmod(path, 01777);
}

static const char *share_named(const struct dirent *entry, struct neighbour *neighbour) {
    return parse_neighbour(entry->d_name, &neighbour->cores, &neighbour->priority);
}

void neighbours_announce(const struct share *share, const char *uuid) {
    if (!share->standalone)
        return;
    char path[PATH_MAX], own[NAME_MAX];
    folder_of(share, uuid, path);
    make_public_folder(share->gpus_folder);
    make_public_folder(path);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    snprintf(own, sizeof own, "%u.%u.%s", share->cores, share->priority, share->name);
    // Links from runs with other figures, and to files that are gone, are dropped.
    for (struct dirent *entry; (entry = readdir(folder));) {
        const char *name = share_named(entry, &(struct neighbour){0});
        if (name && strcmp(entry->d_name, own) != 0 &&
            (strcmp(name, share->name) == 0 || faccessat(dirfd(folder), entry->d_name, F_OK, 0) != 0))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    // It fails if a process of this share was first.
    int unused __attribute__((unused)) = symlinkat(share->state_path, dirfd(folder), own);
    closedir(folder);
}

static bool find_section(struct neighbour *neighbour, uint64_t key) {
    for (unsigned i = 0; i < STANDALONE_GPUS; i++) {
        uint64_t found;
        neighbour->section = offsetof(struct state_file, gpus) + i * sizeof(struct gpu_state);
        if (pread(neighbour->file, &found, sizeof found, (off_t)neighbour->section) != sizeof found || !found)
            return false;
        if (found == key)
            return true;
    }
    return false;
}

static bool is_locked(const struct neighbour *neighbour) {
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)neighbour->section, .l_len = sizeof(struct gpu_state)};
    return fcntl(neighbour->file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool is_own(const struct budget *budget, const char *name) {
    for (unsigned i = 0; i < budget->count; i++)
        if (strcmp(budget->accounts[i].share.name, name) == 0)
            return true;
    return false;
}

// kerf-node lists a share for as long as it is prepared. Nobody takes a
// standalone one off the list, so that counts only while it has a process.
void neighbours_open(struct neighbours *neighbours, const struct budget *budget) {
    char path[PATH_MAX];
    const struct share *own = &budget->lead->share;
    neighbours->budget = budget;
    neighbours->count = 0;
    folder_of(own, budget->uuid, path);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && neighbours->count < MAX_NEIGHBOURS && (entry = readdir(folder));) {
        struct neighbour *next = &neighbours->shares[neighbours->count];
        const char *name = share_named(entry, next);
        if (!name || is_own(budget, name) ||
            (next->file = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
            continue;
        if (find_section(next, hash_text(budget->uuid)) && (!own->standalone || is_locked(next)))
            neighbours->count++;
        else
            close(next->file);
    }
    if (folder)
        closedir(folder);
}

void neighbours_close(struct neighbours *neighbours) {
    while (neighbours->count)
        close(neighbours->shares[--neighbours->count].file);
}

static void visit_share(const struct neighbour *share, slot_visitor *visit, void *context) {
    enum { AT_ONCE = 32 };
    struct slot slots[AT_ONCE];
    uint32_t count;
    if (pread(share->file, &count, sizeof count, (off_t)(share->section + offsetof(struct gpu_state, slots_in_use))) != sizeof count)
        return;
    count = (uint32_t)smaller(count, SLOTS);
    for (uint32_t first = 0; first < count; first += AT_ONCE) {
        ssize_t length = pread(share->file, slots, smaller(count - first, AT_ONCE) * sizeof *slots,
                               (off_t)(share->section + offsetof(struct gpu_state, slots) + first * sizeof *slots));
        for (ssize_t i = 0; i < length / (ssize_t)sizeof *slots; i++)
            visit(context, share, &slots[i]);
    }
}

void neighbours_visit(const struct neighbours *neighbours, slot_visitor *visit, void *context) {
    const struct budget *budget = neighbours->budget;
    for (unsigned i = 0; i < neighbours->count; i++)
        visit_share(&neighbours->shares[i], visit, context);
    for (const struct account *account = budget->accounts; account < budget->accounts + budget->count; account++)
        for (unsigned i = 0, count = (unsigned)smaller(account->gpu->slots_in_use, SLOTS); i < count; i++)
            if (&account->gpu->slots[i] != account->own)
                visit(context, NULL, &account->gpu->slots[i]);
}

static void add_memory(void *context, const struct neighbour *share, const struct slot *slot) {
    struct memory_survey *survey = context;
    (void)share;
    survey->changing |= holds_within(slot->changing_until, now_ns(), 2 * CHANGE_HORIZON);
    survey->memory_used += slot->used;
}

struct memory_survey neighbours_survey_memory(const struct neighbours *neighbours) {
    const struct budget *budget = neighbours->budget;
    struct memory_survey survey = {0};
    for (const struct neighbour *share = neighbours->shares; share < neighbours->shares + neighbours->count; share++) {
        uint64_t changes;
        if (pread(share->file, &changes, sizeof changes, (off_t)(share->section + offsetof(struct gpu_state, changes))) == sizeof changes)
            survey.changes += changes;
    }
    for (const struct account *account = budget->accounts; account < budget->accounts + budget->count; account++) {
        survey.changes += account->gpu->changes;
        survey.memory_used += account->own->used;
    }
    neighbours_visit(neighbours, add_memory, &survey);
    return survey;
}
