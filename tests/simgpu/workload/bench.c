// Prints the nanoseconds that a call takes. The argument is "launch" or
// "allocate". Kernels take no GPU time, so no cap makes them wait.
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "binding.h"

enum { ROUNDS = 15, LAUNCHES = 200000, ALLOCATIONS = 5000, LIVE = 100000 };

static void *kernel;

static int launch(void) {
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(uint64_t){0}}, NULL);
}

static int allocate_and_free(void) {
    CUdeviceptr pointer;
    return cuda.cuMemAlloc_v2(&pointer, 4096) ?: cuda.cuMemFree_v2(pointer);
}

// The mean of the fastest round: the others were interrupted.
static double measure(int (*call)(void), int count) {
    double best = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < count; i++)
            if (call())
                errx(1, "a call failed");
        clock_gettime(CLOCK_MONOTONIC, &end);
        double mean = ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / count;
        best = mean < best ? mean : best;
    }
    return best;
}

int main(int count, char **arguments) {
    CUcontext context;
    CUdeviceptr pointer;
    void *module;
    bind_cuda("procaddress");
    if (count != 2 || cuda.cuInit(0) || cuda.cuDevicePrimaryCtxRetain(&context, 0) || cuda.cuCtxSetCurrent(context) ||
        cuda.cuModuleLoadData(&module, "") || cuda.cuModuleGetFunction(&kernel, module, "work"))
        errx(1, "can't start");
    int launching = strcmp(arguments[1], "launch") == 0;
    for (int i = 0; !launching && i < LIVE; i++)
        if (cuda.cuMemAlloc_v2(&pointer, 4096))
            errx(1, "allocation %d failed", i);
    printf("%f\n", launching ? measure(launch, LAUNCHES) : measure(allocate_and_free, ALLOCATIONS));
    return 0;
}
