// Built with the limiter's sources, and run on the simulated driver. Loads, looks
// up and unloads at random, and checks is_collective for every living handle.
// The argument says whether the driver can name handles.
#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"
#include "driver.h"

static const struct {
    const char *name;
    bool collective;
} kernels[] = {
    {"ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", true},
    {"_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE", true},
    {"ncclSymDevKernel_AllGather_LL", true},
    {"_Z30ncclSymkDevKernel_AllGather_LL27ncclSymkDevWorkArgsStorageILm4096EE", true},
    {"_Z13oneRankReduceI11FuncPreMulSumEvPvS1_m", false},
    {"ampere_sgemm_128x64_nn", false},
    {"nccl", false},
    {"", false},
};

enum { KERNELS = sizeof kernels / sizeof *kernels, IMAGES = 60, WAYS = 3 };

static struct image {
    CUmodule module;
    CUlibrary library;
    void *handles[KERNELS][WAYS];
} images[IMAGES];

static void reload(struct image *image) {
    if (image->module)
        assert(!cuModuleUnload(image->module) && !cuLibraryUnload(image->library));
    memset(image, 0, sizeof *image);
    assert(!cuModuleLoadData(&image->module, "") && !cuLibraryLoadData(&image->library, "", NULL, NULL, 0, NULL, NULL, 0));
}

// A lookup that goes round the hooks stands for one by enumeration.
static void look_up(struct image *image, int kernel, bool unseen) {
    const char *name = kernels[kernel].name;
    CUfunction of_module, of_kernel;
    CUkernel handle;
    assert(!(unseen ? REAL(cuModuleGetFunction, &of_module, image->module, name) : cuModuleGetFunction(&of_module, image->module, name)));
    assert(!(unseen ? REAL(cuLibraryGetKernel, &handle, image->library, name) : cuLibraryGetKernel(&handle, image->library, name)));
    assert(!cuKernelGetFunction(&of_kernel, handle));
    memcpy(image->handles[kernel], (void *[WAYS]){of_module, handle, of_kernel}, sizeof image->handles[kernel]);
}

static void check_all(void) {
    for (struct image *image = images; image < images + IMAGES; image++)
        for (int kernel = 0; kernel < KERNELS; kernel++)
            for (int way = 0; way < WAYS && image->handles[kernel][way]; way++)
                assert(is_collective(image->handles[kernel][way]) == kernels[kernel].collective);
}

int main(int count, char **arguments) {
    bool driver_names = count > 1 && strcmp(arguments[1], "true") == 0;
    unsigned seed = 1;
    CUcontext context;
    assert(dlopen("libcuda.so.1", RTLD_NOW));
    assert(!cuInit(0) && !cuCtxCreate_v2(&context, 0, 0));
    for (int step = 0; step < 3000; step++) {
        struct image *image = &images[rand_r(&seed) % IMAGES];
        if (!image->module || rand_r(&seed) % 8 == 0)
            reload(image);
        look_up(image, rand_r(&seed) % KERNELS, driver_names && rand_r(&seed) % 2);
        check_all();
    }
    return 0;
}
