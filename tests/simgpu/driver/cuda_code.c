// libcuda.so.1: modules and libraries. An image is text like "100 5": the MiB
// that it takes in a context, and the MiB that each function takes there when
// it is first asked for. A library is loaded into a context at its first use.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"

// A module's function, or a library's kernel. Either can be launched.
struct entry {
    struct function function;
    struct entry *next;
    struct image *image;
    CUdeviceptr memory;
    // Of a kernel: the functions that it has become, one in each context.
    struct instance *_Atomic instances;
};

// A module or a library.
struct image {
    bool is_library;
    size_t mib, function_mib;
    struct entry *_Atomic entries;
    CUdeviceptr memory;
    CUcontext context;
    int generation;
    // Of a library: the modules that it has become, one in each context.
    struct instance *_Atomic instances;
};

struct instance {
    struct instance *next;
    CUcontext context;
    int generation;
    void *handle;
};

void (*sim_on_load)(void);

// Lists only grow until an unload, so they are read without this.
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

#define LOCKED(call)                  \
    ({                                \
        pthread_mutex_lock(&mutex);   \
        int locked_result = (call);   \
        pthread_mutex_unlock(&mutex); \
        locked_result;                \
    })

static int load(CUdeviceptr *memory, size_t mib) {
    if (sim_on_load)
        sim_on_load();
    return mib ? allocate_internal(memory, mib << 20) : CUDA_SUCCESS;
}

static int load_module(void **handle, size_t mib, size_t function_mib) {
    CUdeviceptr memory = 0;
    TRY(load(&memory, mib));
    struct image *module = *handle = calloc(1, sizeof *module);
    module->function_mib = function_mib;
    module->memory = memory;
    cuCtxGetCurrent(&module->context);
    module->generation = module->context ? module->context->generation : 0;
    return CUDA_SUCCESS;
}

int cuModuleLoadData(void **module, const void *image) {
    size_t mib = 0, function_mib = 0;
    sscanf(image, "%zu %zu", &mib, &function_mib);
    return load_module(module, mib, function_mib);
}

int cuLibraryLoadData(void **handle, const void *code, void *jit, void **jit_values, unsigned jit_count, void *options,
                      void **values, unsigned count) {
    (void)jit, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    struct image *library = *handle = calloc(1, sizeof *library);
    library->is_library = true;
    sscanf(code, "%zu %zu", &library->mib, &library->function_mib);
    return CUDA_SUCCESS;
}

static void free_instances(struct instance *list) {
    for (struct instance *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

// The memory is gone already if its context has ended.
int cuModuleUnload(void *handle) {
    struct image *image = handle;
    bool resident = image->context && image->context->generation == image->generation;
    for (struct entry *entry = image->entries, *next; entry; entry = next) {
        next = entry->next;
        if (resident)
            cuMemFree_v2(entry->memory);
        free_instances(entry->instances);
        free((void *)entry->function.name);
        free(entry);
    }
    if (resident)
        cuMemFree_v2(image->memory);
    free_instances(image->instances);
    free(image);
    return CUDA_SUCCESS;
}

int cuLibraryUnload(void *library) {
    for (struct instance *module = ((struct image *)library)->instances; module; module = module->next)
        cuModuleUnload(module->handle);
    return cuModuleUnload(library);
}

static struct entry *find_entry(struct image *image, const char *name) {
    struct entry *entry = image->entries;
    while (entry && strcmp(entry->function.name, name) != 0)
        entry = entry->next;
    return entry;
}

static int add_entry(void **handle, struct image *image, const char *name) {
    CUdeviceptr memory = 0;
    if ((*handle = find_entry(image, name)))
        return CUDA_SUCCESS;
    if (!image->is_library)
        TRY(load(&memory, image->function_mib));
    struct entry *entry = *handle = malloc(sizeof *entry);
    *entry = (struct entry){{.name = strdup(name), .collective = strstr(name, "AllReduce") != NULL}, image->entries, image, memory, NULL};
    image->entries = entry;
    return CUDA_SUCCESS;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    if (!function || !module || !name)
        return CUDA_ERROR_INVALID_VALUE;
    return (*function = find_entry(module, name)) ? CUDA_SUCCESS : LOCKED(add_entry(function, module, name));
}

int cuLibraryGetKernel(void **kernel, void *library, const char *name) {
    return cuModuleGetFunction(kernel, library, name);
}

static void *find_instance(const struct instance *list) {
    CUcontext context;
    cuCtxGetCurrent(&context);
    while (list && (list->context != context || list->generation != context->generation))
        list = list->next;
    return list ? list->handle : NULL;
}

static void add_instance(struct instance *_Atomic *list, void *handle) {
    struct instance *instance = malloc(sizeof *instance);
    *instance = (struct instance){.next = *list, .handle = handle};
    cuCtxGetCurrent(&instance->context);
    instance->generation = instance->context->generation;
    *list = instance;
}

static int load_library(void **module, struct image *library) {
    const struct sim_gpu *gpu;
    TRY(gpu_of_current_context(&gpu));
    if ((*module = find_instance(library->instances)))
        return CUDA_SUCCESS;
    TRY(load_module(module, library->mib, library->function_mib));
    add_instance(&library->instances, *module);
    return CUDA_SUCCESS;
}

int cuLibraryGetModule(void **module, void *library) {
    if (!module || !library)
        return CUDA_ERROR_INVALID_VALUE;
    return (*module = find_instance(((struct image *)library)->instances)) ? CUDA_SUCCESS : LOCKED(load_library(module, library));
}

static int load_kernel(void **function, struct entry *kernel) {
    void *module;
    TRY(load_library(&module, kernel->image));
    TRY(add_entry(function, module, kernel->function.name));
    add_instance(&kernel->instances, *function);
    return CUDA_SUCCESS;
}

int cuKernelGetFunction(void **function, void *kernel) {
    if (!function || !kernel)
        return CUDA_ERROR_INVALID_VALUE;
    return (*function = find_instance(((struct entry *)kernel)->instances)) ? CUDA_SUCCESS : LOCKED(load_kernel(function, kernel));
}

// The lookup that gave the function has loaded it.
int cuFuncLoad(void *function) {
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static int get_name(const char **name, const struct entry *entry, bool is_kernel) {
    if (sim_machine()->quirks.no_kernel_names)
        return CUDA_ERROR_NOT_FOUND;
    if (!entry || entry->image->is_library != is_kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    *name = entry->function.name;
    return CUDA_SUCCESS;
}

int cuFuncGetName(const char **name, void *function) {
    return get_name(name, function, false);
}

int cuKernelGetName(const char **name, void *kernel) {
    return get_name(name, kernel, true);
}
