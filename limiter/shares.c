#include "shares.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report.h"
#include "size.h"

// Fixed, so that no variable can point the limiter elsewhere.
#define SHARES_FOLDER "/.kerf/shares"

struct mounted_share {
    char uuid[UUID_SIZE];
    uint64_t memory;
    char state_path[sizeof SHARES_FOLDER + NAME_MAX + sizeof "/state"];
};

static struct mounted_share *mounted;
static unsigned mounted_count;

// 0 is no limit, as in HAMi.
static uint64_t environment_limits[MAX_DEVICES];
static char environment_state_path[PATH_MAX];

// Unknown keys are skipped: a newer kerf-node may write more of them.
static const char *parse_limits(char *text, struct mounted_share *share) {
    bool versioned = false;
    *share = (struct mounted_share){0};
    for (char *line = text, *end; *line; line = end + 1) {
        if (!(end = strchr(line, '\n')))
            return "it is cut short";
        *end = '\0';
        char *value = strchr(line, '=');
        if (!value)
            return "a line is not key=value";
        *value++ = '\0';
        if (strcmp(line, "version") == 0)
            versioned = strcmp(value, "1") == 0;
        else if (strcmp(line, "gpu") == 0)
            snprintf(share->uuid, sizeof share->uuid, "%s", value);
        else if (strcmp(line, "memory") == 0 && !parse_size(value, &share->memory))
            return "memory is not a size";
    }
    if (!versioned)
        return "it is not of version 1";
    return share->uuid[0] && share->memory ? NULL : "gpu or memory is missing";
}

static const char *read_limits(const char *path, struct mounted_share *share) {
    char text[4096];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return strerror(errno);
    ssize_t length = read(file, text, sizeof text - 1);
    const char *fault = length < 0 ? strerror(errno) : NULL;
    close(file);
    if (fault)
        return fault;
    text[length] = '\0';
    return parse_limits(text, share);
}

static bool load_mounted_share(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, SHARES_FOLDER "/%s/limits", name);
    struct mounted_share *grown = realloc(mounted, (mounted_count + 1) * sizeof *mounted);
    if (grown)
        mounted = grown;
    const char *fault = grown ? read_limits(path, &mounted[mounted_count]) : strerror(ENOMEM);
    if (fault) {
        report("can't read the GPU limits in %s: %s", path, fault);
        return false;
    }
    struct mounted_share *share = &mounted[mounted_count++];
    snprintf(share->state_path, sizeof share->state_path, SHARES_FOLDER "/%s/state", name);
    return true;
}

static bool load_mounted(DIR *folder) {
    bool loaded = true;
    for (struct dirent *entry; loaded && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            loaded = load_mounted_share(entry->d_name);
    closedir(folder);
    return loaded;
}

static bool read_variable(const char *name, uint64_t *limit) {
    const char *value = getenv(name);
    if (!value || parse_size(value, limit))
        return true;
    report("%s=\"%s\" is not a size; write it like 8192m, 8g, 8Gi or 7.5G", name, value);
    return false;
}

static bool load_environment(void) {
    uint64_t common = 0;
    if (!read_variable("CUDA_DEVICE_MEMORY_LIMIT", &common))
        return false;
    for (unsigned index = 0; index < MAX_DEVICES; index++) {
        char name[48];
        snprintf(name, sizeof name, "CUDA_DEVICE_MEMORY_LIMIT_%u", index);
        environment_limits[index] = common;
        if (!read_variable(name, &environment_limits[index]))
            return false;
    }
    const char *path = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
    if (path && *path)
        snprintf(environment_state_path, PATH_MAX, "%s", path);
    else
        snprintf(environment_state_path, PATH_MAX, "/tmp/kerf-%u.state", (unsigned)geteuid());
    return true;
}

bool shares_load(void) {
    static bool loaded;
    if (loaded)
        return true;
    mounted_count = 0;
    DIR *folder = opendir(SHARES_FOLDER);
    if (!folder && errno != ENOENT) {
        report("can't read the GPU limits in " SHARES_FOLDER ": %s", strerror(errno));
        return false;
    }
    return loaded = folder ? load_mounted(folder) : load_environment();
}

bool shares_next(const char *uuid, unsigned index, unsigned *cursor, struct share *share) {
    if (!mounted_count) {
        *share = (struct share){index < MAX_DEVICES ? environment_limits[index] : 0, environment_state_path};
        return (*cursor)++ == 0 && share->memory;
    }
    while (*cursor < mounted_count) {
        const struct mounted_share *next = &mounted[(*cursor)++];
        if (strcmp(next->uuid, uuid) == 0) {
            *share = (struct share){next->memory, next->state_path};
            return true;
        }
    }
    return false;
}
