// Loads and unloads the driver in some threads while others look names up, and
// prints how many of its lookups found a function of the limiter's.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 200 };

static _Atomic int hooked, loading = 2;

static void *load(void *file) {
    for (int i = 0; i < ROUNDS; i++) {
        Dl_info info;
        void *library = dlopen(file, RTLD_NOW);
        hooked += dladdr(dlsym(library, "cuMemAlloc_v2"), &info) && strstr(info.dli_fname, "libkerf");
        dlclose(library);
    }
    loading--;
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, load, "libcuda.so.1");
    pthread_create(&threads[1], NULL, load, "./linked.so");
    while (loading)
        dlsym(RTLD_NEXT, "cuNothing");
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    printf("%d of %d", hooked, 2 * ROUNDS);
}
