// Tries a driver, unloads it, and says whether it went, as CUDA.jl does before it
// settles on one.
#include <dlfcn.h>
#include <stdio.h>

int cuMemAlloc_v2(void *pointer, size_t bytes) __attribute__((weak));

void run(char **steps) {
    dprintf(1, "linked=%d ", cuMemAlloc_v2 != NULL);
    void *driver = dlopen(steps[0], RTLD_NOW);
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    dprintf(1, "init=%d ", init(0));
    dlclose(driver);
    dprintf(1, "unloaded=%d ", dlopen(steps[0], RTLD_NOW | RTLD_NOLOAD) == NULL);
}
