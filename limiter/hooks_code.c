// Modules and libraries, and the calls that load their kernels lazily.
#include "driver.h"
#include "allocations.h"
#include "overhead.h"

// With no current context nothing is loaded yet, and nothing is measured.
static void begin(struct measurement *measurement) {
    struct budget *budget = NULL;
    budget_of_current_context(&budget);
    overhead_begin(measurement, budget, false);
}

// Charges what a call took, to be refunded with owner or with the context. What
// can't be given back is charged even past the limit. Returns whether it fits.
static bool end(struct measurement *measurement, CUresult result, const void *owner, bool revocable) {
    uint64_t bytes = result == CUDA_SUCCESS ? overhead_read(measurement) : 0;
    struct holder *holder = NULL;
    if (bytes && revocable) {
        holder = holder_charge(measurement->budget, bytes);
    } else if (bytes) {
        budget_force(measurement->budget, bytes);
        holder = holder_adopt(measurement->budget, bytes);
    }
    holder_file_in_context(holder, HOLDER_CODE, (uintptr_t)owner);
    overhead_end(measurement);
    return !bytes || holder;
}

#define LOAD(handle, unload, symbol, ...)                                          \
    struct measurement measurement;                                                \
    begin(&measurement);                                                           \
    CUresult result = REAL(symbol, __VA_ARGS__);                                   \
    if (end(&measurement, result, result == CUDA_SUCCESS ? *handle : NULL, true))  \
        return result;                                                             \
    REAL(unload, *handle);                                                         \
    *handle = NULL;                                                                \
    return CUDA_ERROR_OUT_OF_MEMORY

#define GROW(owner, symbol, ...)                 \
    struct measurement measurement;              \
    begin(&measurement);                         \
    CUresult result = REAL(symbol, __VA_ARGS__); \
    end(&measurement, result, owner, false);     \
    return result

static CUresult refund(CUresult result, const void *owner) {
    for (struct holder *holder; result == CUDA_SUCCESS && (holder = holder_take(HOLDER_CODE, (uintptr_t)owner));)
        holder_settle(holder, true);
    return result;
}

CUresult cuModuleLoad(CUmodule *module, const char *path) {
    LOAD(module, cuModuleUnload, cuModuleLoad, module, path);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    LOAD(module, cuModuleUnload, cuModuleLoadData, module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    LOAD(module, cuModuleUnload, cuModuleLoadDataEx, module, image, count, options, values);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    LOAD(module, cuModuleUnload, cuModuleLoadFatBinary, module, image);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit, void **jit_values, unsigned jit_count,
                           CUlibraryOption *options, void **values, unsigned count) {
    LOAD(library, cuLibraryUnload, cuLibraryLoadData, library, code, jit, jit_values, jit_count, options, values, count);
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit, void **jit_values, unsigned jit_count,
                               CUlibraryOption *options, void **values, unsigned count) {
    LOAD(library, cuLibraryUnload, cuLibraryLoadFromFile, library, path, jit, jit_values, jit_count, options, values, count);
}

CUresult cuModuleUnload(CUmodule module) {
    return refund(REAL(cuModuleUnload, module), module);
}

CUresult cuLibraryUnload(CUlibrary library) {
    return refund(REAL(cuLibraryUnload, library), library);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    GROW(module, cuModuleGetFunction, function, module, name);
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
    GROW(library, cuLibraryGetModule, module, library);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    GROW(kernel, cuKernelGetFunction, function, kernel);
}

CUresult cuFuncLoad(CUfunction function) {
    GROW(function, cuFuncLoad, function);
}

// A larger stack or heap is reserved for every thread that the GPU can run.
CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    GROW(NULL, cuCtxSetLimit, limit, value);
}
