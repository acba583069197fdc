// libnvidia-ml.so.1: the cap on a cgroup's memory, with the results that nvml.h documents.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cgroup.h"
#include "nvml.h"

#ifndef CGROUP2_SUPER_MAGIC
#define CGROUP2_SUPER_MAGIC 0x63677270
#endif

struct request {
    const char *cgroup;
    struct cgroup_limits limits;
    // Only when reading.
    uint64_t used;
};

static int open_cgroup(device_t device, const char *path, int *folder) {
    struct statfs filesystem;
    if (!machine->memory_limits || device->parent)
        return NOT_SUPPORTED;
    if ((*folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return OPERATING_SYSTEM;
    if (fstatfs(*folder, &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC)
        return SUCCESS;
    close(*folder);
    return OPERATING_SYSTEM;
}

EXPORT int nvmlDeviceSetMemoryLimits_v1(device_t device, const struct request *request) {
    OPTIONAL(device && request && request->cgroup);
    struct cgroup_limits limits = request->limits;
    if (geteuid() != 0)
        return NO_PERMISSION;
    if (limits.soft > limits.hard || (limits.hard != NO_MEMORY_LIMIT && limits.hard > device->usable + device->reserved))
        return INVALID_ARGUMENT;
    int folder, result = open_cgroup(device, request->cgroup, &folder);
    if (result != SUCCESS)
        return result;
    if (!cgroup_set_limits(folder, device, limits))
        result = OPERATING_SYSTEM;
    close(folder);
    return result;
}

EXPORT int nvmlDeviceGetMemoryLimits_v1(device_t device, struct request *request) {
    OPTIONAL(device && request && request->cgroup);
    int folder, result = open_cgroup(device, request->cgroup, &folder);
    if (result != SUCCESS)
        return result;
    if (cgroup_get_limits(folder, device, &request->limits))
        request->used = cgroup_used(folder, device);
    else
        result = NOT_FOUND;
    close(folder);
    return result;
}
