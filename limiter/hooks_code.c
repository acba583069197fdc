// Modules and libraries, and the other memory that a context takes for running code.
#include "driver.h"
#include "allocations.h"
#include "kernels.h"
#include "overhead.h"

#define LOAD(handle, unload, symbol, ...)                                                  \
    ({                                                                                     \
        struct measurement measurement;                                                    \
        overhead_before_code(&measurement, LARGEST_MODULE);                                \
        CUresult result = REAL(symbol, __VA_ARGS__);                                       \
        bool loaded = result == CUDA_SUCCESS;                                              \
        if (!overhead_after_code(&measurement, loaded ? *handle : NULL, true) && loaded) { \
            unload(*handle);                                                               \
            *handle = NULL;                                                                \
            result = CUDA_ERROR_OUT_OF_MEMORY;                                             \
        }                                                                                  \
        result;                                                                            \
    })

static CUresult note_module(CUresult result, const CUmodule *module) {
    if (result == CUDA_SUCCESS)
        kernels_note_module(*module);
    return result;
}

#define LOAD_MODULE(...) note_module(LOAD(module, cuModuleUnload, __VA_ARGS__), module)

static void refund(const void *owner) {
    for (struct holder *holder; (holder = holder_take(HOLDER_CODE, (uintptr_t)owner));)
        holder_settle(holder, true);
}

// Handles are forgotten first: afterwards, another thread may be given the same
// ones. A library may have been loaded on every GPU.
#define UNLOAD(symbol, handle)                            \
    ({                                                    \
        struct measurement measurement;                   \
        kernels_forget((struct origin){.owner = handle}); \
        overhead_before_release(&measurement, NULL);      \
        CUresult result = REAL(symbol, handle);           \
        if (result == CUDA_SUCCESS)                       \
            refund(handle);                               \
        overhead_after_release(&measurement);             \
        result;                                           \
    })

CUresult cuModuleLoad(CUmodule *module, const char *path) {
    return LOAD_MODULE(cuModuleLoad, module, path);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return LOAD_MODULE(cuModuleLoadData, module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    return LOAD_MODULE(cuModuleLoadDataEx, module, image, count, options, values);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    return LOAD_MODULE(cuModuleLoadFatBinary, module, image);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit, void **jit_values, unsigned jit_count,
                           CUlibraryOption *options, void **values, unsigned count) {
    return LOAD(library, cuLibraryUnload, cuLibraryLoadData, library, code, jit, jit_values, jit_count, options, values, count);
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit, void **jit_values, unsigned jit_count,
                               CUlibraryOption *options, void **values, unsigned count) {
    return LOAD(library, cuLibraryUnload, cuLibraryLoadFromFile, library, path, jit, jit_values, jit_count, options, values, count);
}

CUresult cuModuleUnload(CUmodule module) {
    return UNLOAD(cuModuleUnload, module);
}

CUresult cuLibraryUnload(CUlibrary library) {
    return UNLOAD(cuLibraryUnload, library);
}

// A larger stack or heap is reserved for every thread that the GPU can run.
CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    enum { MOST_THREADS = 256 * 2048 };
    struct measurement measurement;
    uint64_t asked = limit == CU_LIMIT_STACK_SIZE ? saturating_multiply(value, MOST_THREADS) : value;
    overhead_before_code(&measurement, saturating_add(asked, LARGEST_KERNEL));
    CUresult result = REAL(cuCtxSetLimit, limit, value);
    overhead_after_code(&measurement, NULL, false);
    return result;
}
