#include "environment.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "report.h"
#include "size.h"
#include "state.h"

// In both, 0 is no limit.
static uint64_t memory[MAX_DEVICES];
static unsigned cores[MAX_DEVICES];

static struct share common;
static bool prioritised;
static char name[32], state_path[2 * PATH_MAX], gpus_folder[2 * PATH_MAX + 16];

static bool refuse(const char *variable, const char *advice) {
    report("%s=\"%s\" is not %s", variable, getenv(variable), advice);
    return false;
}

// suffix is empty for all GPUs, or "_N" for one.
static bool read_limits(const char *suffix, uint64_t *bytes, unsigned *percent) {
    char variable[48];
    snprintf(variable, sizeof variable, "CUDA_DEVICE_MEMORY_LIMIT%s", suffix);
    if (getenv(variable) && !parse_size(getenv(variable), bytes))
        return refuse(variable, "a size; write it like 8192m, 8g, 8Gi or 7.5G");
    snprintf(variable, sizeof variable, "CUDA_DEVICE_SM_LIMIT%s", suffix);
    if (getenv(variable) && !parse_count(getenv(variable), ALL_CORES, percent))
        return refuse(variable, "a whole percent from 0 to 100");
    return true;
}

static void find_files(void) {
    char folder[PATH_MAX];
    const char *path = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
    if (!path || !*path)
        snprintf(state_path, sizeof state_path, "/tmp/kerf-%u.state", (unsigned)geteuid());
    else if (*path == '/' || !getcwd(folder, sizeof folder))
        snprintf(state_path, sizeof state_path, "%s", path);
    else
        snprintf(state_path, sizeof state_path, "%s/%s", folder, path);
    const char *slash = strrchr(state_path, '/');
    snprintf(gpus_folder, sizeof gpus_folder, "%.*skerf-gpus", slash ? (int)(slash - state_path + 1) : 0, state_path);
    snprintf(name, sizeof name, "%016" PRIx64, hash_text(state_path));
}

bool environment_load(void) {
    common = (struct share){.priority = DEFAULT_PRIORITY, .standalone = true, .name = name, .state_path = state_path, .gpus_folder = gpus_folder};
    const char *policy = getenv("GPU_CORE_UTILIZATION_POLICY"), *priority = getenv("CUDA_TASK_PRIORITY");
    bool forced = policy && strcasecmp(policy, "force") == 0, disabled = policy && strcasecmp(policy, "disable") == 0;
    if (policy && *policy && !forced && !disabled && strcasecmp(policy, "default") != 0)
        return refuse("GPU_CORE_UTILIZATION_POLICY", "default, force or disable");
    if ((prioritised = priority) && !parse_count(priority, LAST_PRIORITY, &common.priority))
        return refuse("CUDA_TASK_PRIORITY", "a number from 0 to 9");
    if (!read_limits("", &common.memory, &common.cores))
        return false;
    common.burst = !forced;
    for (unsigned index = 0; index < MAX_DEVICES; index++) {
        char suffix[8];
        snprintf(suffix, sizeof suffix, "_%u", index);
        memory[index] = common.memory;
        cores[index] = common.cores;
        if (!read_limits(suffix, &memory[index], &cores[index]))
            return false;
        if (disabled)
            cores[index] = 0;
    }
    find_files();
    return true;
}

bool environment_share(unsigned index, struct share *share) {
    if (index >= MAX_DEVICES || !(memory[index] || cores[index] || prioritised))
        return false;
    *share = common;
    share->memory = memory[index] ? memory[index] : UINT64_MAX;
    share->cores = cores[index];
    return true;
}
