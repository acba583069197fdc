// Prints the nanoseconds that a call takes. Kernels take no GPU time, so no cap
// makes them wait. The argument is one of:
//
//   launch     a launch
//   product    a lookup and a launch, as cuBLAS makes for each product
//   step       a call of a training step, on average
//   allocate   an allocation and its release
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../driver/clock.h"
#include "binding.h"

enum { ROUND_TIME = 20000000, ROUNDS = 15, LIVE = 100000, KERNELS = 256 };

static void *functions[KERNELS], *kernels[KERNELS], *compute, *copies, *event;
static unsigned next;

static int launch_on(void *function, void *stream) {
    return cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&(uint64_t){0}}, NULL);
}

static int launch(void) {
    return launch_on(functions[0], NULL);
}

static int product(void) {
    void *function;
    return cuda.cuKernelGetFunction(&function, kernels[next++ % KERNELS]) ?: launch_on(function, compute);
}

// A transformer in eager PyTorch, forwards and backwards: a batch is copied on a
// side stream; each layer has its products, the small kernels between them, and a
// workspace from a pool; the optimiser runs, and the loss is read.
enum { LAYERS = 12, PRODUCTS = 18, SMALL_KERNELS = 36, OPTIMISER_KERNELS = 40 };
enum { STEP_CALLS = 3 + LAYERS * (2 * PRODUCTS + SMALL_KERNELS + 2) + OPTIMISER_KERNELS + 1 };

static int step(void) {
    int result = cuda.cuMemcpyHtoDAsync_v2(0, NULL, 0, copies) ?: cuda.cuEventRecord(event, copies) ?: cuda.cuStreamWaitEvent(compute, event, 0);
    for (int layer = 0; layer < LAYERS; layer++) {
        CUdeviceptr workspace;
        result = result ?: cuda.cuMemAllocAsync(&workspace, 1 << 20, compute);
        for (int i = 0; i < PRODUCTS; i++)
            result = result ?: product();
        for (int i = 0; i < SMALL_KERNELS; i++)
            result = result ?: launch_on(functions[i], compute);
        result = result ?: cuda.cuMemFreeAsync(workspace, compute);
    }
    for (int i = 0; i < OPTIMISER_KERNELS; i++)
        result = result ?: launch_on(functions[SMALL_KERNELS + i], compute);
    return result ?: cuda.cuStreamSynchronize(compute);
}

static int allocate_and_free(void) {
    CUdeviceptr pointer;
    return cuda.cuMemAlloc_v2(&pointer, 4096) ?: cuda.cuMemFree_v2(pointer);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The mean of the median round. In the fastest, the neighbours may not have met yet.
static double measure(int (*call)(void), int batch) {
    double means[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now(), taken, count = 0;
        do {
            for (int i = 0; i < batch; i++, count++)
                if (call())
                    errx(1, "a call failed");
        } while ((taken = clock_now() - start) < ROUND_TIME);
        means[round] = (double)taken / (double)count;
    }
    qsort(means, ROUNDS, sizeof *means, compare);
    return means[ROUNDS / 2];
}

static int start(void) {
    CUcontext context;
    void *module, *library;
    int result = cuda.cuInit(0) ?: cuda.cuDevicePrimaryCtxRetain(&context, 0) ?: cuda.cuCtxSetCurrent(context) ?:
                 cuda.cuStreamCreate(&compute, 0) ?: cuda.cuStreamCreate(&copies, 0) ?: cuda.cuEventCreate(&event, 0) ?:
                 cuda.cuModuleLoadData(&module, "") ?: cuda.cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0);
    for (int i = 0; i < KERNELS; i++) {
        char name[32];
        snprintf(name, sizeof name, "kernel_%d", i);
        result = result ?: cuda.cuModuleGetFunction(&functions[i], module, name) ?: cuda.cuLibraryGetKernel(&kernels[i], library, name);
    }
    return result;
}

static double measure_named(const char *name) {
    CUdeviceptr pointer;
    if (strcmp(name, "launch") == 0)
        return measure(launch, 1000);
    if (strcmp(name, "product") == 0)
        return measure(product, 1000);
    if (strcmp(name, "step") == 0)
        return measure(step, 1) / STEP_CALLS;
    if (strcmp(name, "allocate") != 0)
        errx(2, "unknown benchmark \"%s\"", name);
    for (int i = 0; i < LIVE; i++)
        if (cuda.cuMemAlloc_v2(&pointer, 4096))
            errx(1, "allocation %d failed", i);
    return measure(allocate_and_free, 100);
}

int main(int count, char **arguments) {
    bind_cuda("procaddress");
    if (count != 2 || start())
        errx(1, "can't start");
    printf("%f\n", measure_named(arguments[1]));
    return 0;
}
