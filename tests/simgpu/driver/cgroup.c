#include "cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "shared.h"

// The headers of glibc before 2.20 lack these.
#ifndef F_OFD_SETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

enum { MAX_DEPTH = 32, NAME_SIZE = 32 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
// This process's cgroup, then its ancestors. A lock on the byte of its row marks a member.
static int folders[MAX_DEPTH], depth = -1;
static bool joined;

static void leave_in_child(void) {
    while (depth > 0)
        close(folders[--depth]);
    depth = -1;
    joined = false;
    pthread_mutex_init(&mutex, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, leave_in_child);
}

static bool read_own_cgroup(char cgroup[PATH_MAX]) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = sscanf(line, "0::%4095[^\n]", cgroup) == 1;
    if (file)
        fclose(file);
    return found;
}

static void open_upwards(const char *mount_point, const char *below) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", mount_point, below);
    while (depth < MAX_DEPTH && (folders[depth] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
        depth++;
        char *last = strrchr(path + strlen(mount_point), '/');
        if (!last)
            return;
        *last = '\0';
    }
}

static void open_folders(void) {
    char cgroup[PATH_MAX], line[2 * PATH_MAX], root[PATH_MAX], mount_point[PATH_MAX];
    FILE *mounts = read_own_cgroup(cgroup) ? fopen("/proc/self/mountinfo", "re") : NULL;
    for (depth = 0; mounts && depth == 0 && fgets(line, sizeof line, mounts);) {
        if (!strstr(line, " - cgroup2 ") || sscanf(line, "%*s %*s %*s %4095s %4095s", root, mount_point) != 2)
            continue;
        size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
        if (strncmp(cgroup, root, hidden) == 0)
            open_upwards(mount_point, cgroup + hidden);
    }
    if (mounts)
        fclose(mounts);
}

static void attach(bool as_member) {
    int saved_errno = errno;
    pthread_mutex_lock(&mutex);
    if (depth < 0)
        open_folders();
    for (int i = 0; as_member && !joined && i < depth; i++)
        fcntl(folders[i], F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = shared_row(), .l_len = 1});
    joined |= as_member;
    pthread_mutex_unlock(&mutex);
    errno = saved_errno;
}

void cgroup_join(void) {
    if (sim_machine()->memory_limits)
        attach(true);
}

static const char *attribute(char name[NAME_SIZE], const struct sim_gpu *gpu) {
    snprintf(name, NAME_SIZE, "user.simgpu.limits.%d", gpu->minor);
    return name;
}

bool cgroup_set_limits(int folder, const struct sim_gpu *gpu, struct cgroup_limits limits) {
    char name[NAME_SIZE];
    return fsetxattr(folder, attribute(name, gpu), &limits, sizeof limits, 0) == 0;
}

bool cgroup_get_limits(int folder, const struct sim_gpu *gpu, struct cgroup_limits *limits) {
    char name[NAME_SIZE];
    int saved_errno = errno;
    bool found = fgetxattr(folder, attribute(name, gpu), limits, sizeof *limits) == sizeof *limits;
    errno = saved_errno;
    return found;
}

// A descriptor never sees its own lock, so the question is put through a new one.
uint64_t cgroup_used(int folder, const struct sim_gpu *gpu) {
    struct table *table = shared_table();
    int asker = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    uint64_t used = 0;
    for (int row = 0, rows = table->rows; row < rows && row < MAX_PROCESSES; row++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = row, .l_len = 1};
        uint64_t held = table->held[row][gpu->minor];
        if (held && fcntl(asker, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
            used += held;
    }
    close(asker);
    return used;
}

bool cgroup_cap(const struct sim_gpu *gpu, uint64_t *hard, uint64_t *used) {
    if (!sim_machine()->memory_limits)
        return false;
    attach(false);
    for (int i = 0; i < depth; i++) {
        struct cgroup_limits limits;
        if (cgroup_get_limits(folders[i], gpu, &limits) && limits.hard != NO_MEMORY_LIMIT) {
            *hard = limits.hard;
            *used = cgroup_used(folders[i], gpu);
            return true;
        }
    }
    return false;
}
