// libnvidia-ml.so.1: MIG. Each GPU instance has one compute instance, so one
// handle stands for both and for their device.
#include <stddef.h>

#include "nvml.h"

enum { MAX_INSTANCES = 7 };

// The number of slices of each of NVML's first profiles, which is its ID here.
static const unsigned profile_slices[] = {1, 2, 3, 4, 7};
#define PROFILES (sizeof profile_slices / sizeof *profile_slices)

EXPORT int nvmlDeviceGetMigMode(device_t device, unsigned *current, unsigned *pending) {
    OPTIONAL(device && current && pending);
    *current = *pending = (unsigned)device->in_mig_mode;
    return device->mig_capable ? SUCCESS : NOT_SUPPORTED;
}

EXPORT int nvmlDeviceIsMigDeviceHandle(device_t device, unsigned *is_mig) {
    REQUIRED(device && is_mig);
    *is_mig = device->parent != NULL;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetMaxMigDeviceCount(device_t device, unsigned *count) {
    REQUIRED(device && count);
    *count = device->mig_capable ? MAX_INSTANCES : 0;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetGpuInstanceById(device_t device, unsigned id, device_t *instance) {
    REQUIRED(device && instance);
    for (int i = 0; i < machine->instance_count; i++) {
        *instance = &machine->instances[i];
        if ((*instance)->parent == device && (unsigned)(*instance)->gpu_instance == id)
            return SUCCESS;
    }
    return NOT_FOUND;
}

EXPORT int nvmlDeviceGetMigDeviceHandleByIndex(device_t device, unsigned index, device_t *instance) {
    return nvmlDeviceGetGpuInstanceById(device, index + 1, instance);
}

EXPORT int nvmlGpuInstanceGetComputeInstanceById(device_t instance, unsigned id, device_t *compute) {
    REQUIRED(instance && compute);
    *compute = instance;
    return id == 0 ? SUCCESS : NOT_FOUND;
}

EXPORT int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device_t instance, device_t *device) {
    REQUIRED(instance && instance->parent && device);
    *device = instance->parent;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetGpuInstanceId(device_t instance, unsigned *id) {
    REQUIRED(instance && instance->parent && id);
    *id = (unsigned)instance->gpu_instance;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetComputeInstanceId(device_t instance, unsigned *id) {
    REQUIRED(instance && instance->parent && id);
    *id = 0;
    return SUCCESS;
}

struct attributes {
    unsigned multiprocessors, engines[5], gpu_slices, compute_slices;
    uint64_t memory_mib;
};

EXPORT int nvmlDeviceGetAttributes_v2(device_t instance, struct attributes *attributes) {
    REQUIRED(instance && instance->parent && attributes);
    unsigned slices = (unsigned)instance->slices;
    *attributes = (struct attributes){(unsigned)instance->multiprocessors, {0}, slices, slices, instance->usable >> 20};
    return SUCCESS;
}

struct instance_info {
    unsigned id, profile, first_slice, slices;
};

struct gpu_instance_info {
    device_t device;
    struct instance_info info;
};

struct compute_instance_info {
    device_t device, gpu_instance;
    struct instance_info info;
};

EXPORT int nvmlGpuInstanceGetInfo(device_t instance, struct gpu_instance_info *info) {
    REQUIRED(instance && info);
    *info = (struct gpu_instance_info){instance->parent, {.id = (unsigned)instance->gpu_instance, .profile = (unsigned)instance->slices}};
    return SUCCESS;
}

EXPORT int nvmlComputeInstanceGetInfo_v2(device_t instance, struct compute_instance_info *info) {
    REQUIRED(instance && info);
    *info = (struct compute_instance_info){instance->parent, instance, {.profile = (unsigned)instance->slices}};
    return SUCCESS;
}

// Of a profile's description only the first field, the ID, is filled in.
EXPORT int nvmlDeviceGetGpuInstanceProfileInfo(device_t device, unsigned profile, unsigned *id) {
    REQUIRED(device && id);
    if (profile >= PROFILES)
        return NOT_SUPPORTED;
    *id = profile_slices[profile];
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceGetComputeInstanceProfileInfo(device_t instance, unsigned profile, unsigned engines, unsigned *id) {
    return engines == 0 ? nvmlDeviceGetGpuInstanceProfileInfo(instance, profile, id) : INVALID_ARGUMENT;
}
