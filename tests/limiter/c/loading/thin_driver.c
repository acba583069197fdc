// Has the driver's name and one of its functions. The rest are in a dependency.
#include <dlfcn.h>
#include <stddef.h>

int cuMemAlloc_v2(void *pointer, size_t bytes) {
    return ((__typeof__(cuMemAlloc_v2) *)dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(pointer, bytes);
}
