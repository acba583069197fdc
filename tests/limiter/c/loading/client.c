// A library that asks for 1536 MiB, and prints what it got and the size that NVML
// reports. FIND is how it reaches a function. With EARLY it works in its constructor.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define FUNCTIONS(X)                                       \
    X(cuda, cuInit, (unsigned))                            \
    X(cuda, cuDevicePrimaryCtxRetain, (void **, int))      \
    X(cuda, cuCtxSetCurrent, (void *))                     \
    X(cuda, cuMemAlloc_v2, (uint64_t *, size_t))           \
    X(nvml, nvmlInit_v2, (void))                           \
    X(nvml, nvmlDeviceGetHandleByIndex_v2, (int, void **)) \
    X(nvml, nvmlDeviceGetMemoryInfo, (void *, uint64_t[3]))

#define DECLARE(library, name, parameters) int name parameters;
FUNCTIONS(DECLARE)

static inline void *open_once(void **handle, const char *file) {
#ifdef NEW_NAMESPACE
    return *handle ?: (*handle = dlmopen(LM_ID_NEWLM, file, RTLD_LAZY));
#else
    return *handle ?: (*handle = dlopen(file, RTLD_LAZY));
#endif
}

static void *handles[2];
#define cuda_soname "libcuda.so.1"
#define nvml_soname "libnvidia-ml.so.1"
#define cuda open_once(&handles[0], cuda_soname)
#define nvml open_once(&handles[1], nvml_soname)

#define CALL(library, name) name
#define DLSYM(library, name) ((__typeof__(name) *)dlsym(library, #name))
#define DLVSYM(library, name) ((__typeof__(name) *)dlvsym(library, #name, library##_soname))
#define NEXT(library, name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define DEFAULT(library, name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))
#define HIDDEN_DLSYM(library, name) ((__typeof__(name) *)libc_dlsym()(library, #name))

#ifdef IN_TABLE
#define POINTER(library, name, parameters) static __typeof__(name) *const volatile name##_pointer = name;
FUNCTIONS(POINTER)
#define TABLE(library, name) name##_pointer
#endif

// As other preloaded libraries get it.
static inline __typeof__(dlsym) *libc_dlsym(void) {
    return dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5") ?: dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.17");
}

static void print_size(void) {
#ifndef NO_NVML
    void *device = NULL;
    uint64_t memory[3];
    FIND(nvml, nvmlInit_v2)();
    FIND(nvml, nvmlDeviceGetHandleByIndex_v2)(0, &device);
    int result = FIND(nvml, nvmlDeviceGetMemoryInfo)(device, memory);
    dprintf(1, result ? "nvml-error=%d " : "nvml=%d ", result ?: (int)(memory[0] >> 20));
#endif
}

static void use_gpu(void) {
    void *context;
    uint64_t pointer;
    int got = 0;
    int result = FIND(cuda, cuInit)(0) ?: FIND(cuda, cuDevicePrimaryCtxRetain)(&context, 0) ?: FIND(cuda, cuCtxSetCurrent)(context);
    while (got < 1536 && FIND(cuda, cuMemAlloc_v2)(&pointer, 256 << 20) == 0)
        got += 256;
    dprintf(1, result ? "error=%d " : "got=%d ", result ?: got);
    print_size();
}

#ifdef EARLY
__attribute__((constructor)) static void start(void) {
    use_gpu();
}

void run(char **steps) {}
#else
void run(char **steps) {
    use_gpu();
}
#endif
