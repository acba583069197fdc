#include "binding.h"

#include <dlfcn.h>
#include <err.h>
#include <string.h>

struct cuda cuda;

void *find_function(const char *library, const char *symbol) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *function = handle ? dlsym(handle, symbol) : NULL;
    if (!function)
        errx(1, "%s", dlerror());
    return function;
}

#ifdef LINKED
void bind_cuda(const char *lookup) {
    (void)lookup;
#define LINK(symbol, ...) cuda.symbol = symbol;
    CUDA_FUNCTIONS(LINK)
}
#else
static void *by_proc_address(const char *name, int version, int stream) {
    __typeof__(cuGetProcAddress_v2) *lookup = find_function("libcuda.so.1", "cuGetProcAddress_v2");
    void *function = NULL;
    if (lookup("cuGetProcAddress", (void **)&lookup, 12000, DEFAULT_STREAM, NULL) != CUDA_SUCCESS ||
        lookup(name, &function, version, (uint64_t)stream, NULL) != CUDA_SUCCESS || !function)
        errx(1, "cuGetProcAddress has no %s", name);
    return function;
}

void bind_cuda(const char *lookup) {
    int as_runtime = strcmp(lookup, "procaddress") == 0;
#define FIND(symbol, name, since, stream, ...) \
    cuda.symbol = as_runtime ? by_proc_address(#name, since, stream) : find_function("libcuda.so.1", #symbol);
    CUDA_FUNCTIONS(FIND)
}
#endif
