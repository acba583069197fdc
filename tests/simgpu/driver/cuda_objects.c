// libcuda.so.1: arrays and modules, which take memory of the current context.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"

// An image is text like "100 5": the MiB that loading it takes, and the MiB that
// each function takes when it is first asked for.
struct module {
    CUdeviceptr memory[64];
    int count;
    size_t function_mib;
};

// For tests: runs inside each load, as a profiler's callback does.
EXPORT void (*sim_on_module_load)(void);

static int take_for_module(struct module *module, size_t mib) {
    if (mib)
        TRY(cuMemAlloc_v2(&module->memory[module->count], mib << 20));
    module->count += mib > 0;
    return CUDA_SUCCESS;
}

int cuModuleLoadData(void **handle, const void *image) {
    struct module *module = *handle = calloc(1, sizeof *module);
    size_t mib = 0;
    sscanf(image, "%zu %zu", &mib, &module->function_mib);
    if (sim_on_module_load)
        sim_on_module_load();
    return take_for_module(module, mib);
}

int cuModuleUnload(void *handle) {
    struct module *module = handle;
    while (module->count)
        cuMemFree_v2(module->memory[--module->count]);
    free(module);
    return CUDA_SUCCESS;
}

int cuModuleGetFunction(void **handle, void *module, const char *name) {
    TRY(take_for_module(module, ((struct module *)module)->function_mib));
    struct function *function = *handle = malloc(sizeof *function);
    *function = (struct function){strdup(name), strstr(name, "AllReduce") != NULL};
    return CUDA_SUCCESS;
}

int cuFuncGetName(const char **name, void *function) {
    *name = ((struct function *)function)->name;
    return CUDA_SUCCESS;
}

static size_t halved(size_t extent, unsigned level) {
    return extent >> level ? extent >> level : 1;
}

// Every format is taken to have four bytes in a channel.
int cuMipmappedArrayCreate(CUdeviceptr *array, const CUarrayShape3D *shape, unsigned levels) {
    size_t elements = 0;
    for (unsigned level = 0; level < levels; level++)
        elements += halved(shape->width, level) * halved(shape->height, level) * halved(shape->depth, level);
    return cuMemAlloc_v2(array, elements * shape->channels * 4);
}

int cuArray3DCreate_v2(CUdeviceptr *array, const CUarrayShape3D *shape) {
    return cuMipmappedArrayCreate(array, shape, 1);
}

int cuArrayCreate_v2(CUdeviceptr *array, const CUarrayShape *shape) {
    return cuArray3DCreate_v2(array, &(CUarrayShape3D){shape->width, shape->height, 0, shape->format, shape->channels, 0});
}

int cuArrayDestroy(CUdeviceptr array) {
    return cuMemFree_v2(array);
}

int cuMipmappedArrayDestroy(CUdeviceptr array) {
    return cuMemFree_v2(array);
}
