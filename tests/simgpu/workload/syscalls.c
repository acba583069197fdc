// Prints how many system calls each of a program's frequent CUDA calls makes once
// it is warm. The simulated driver's own, for host pages and for seeing who is
// alive, are let through.
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binding.h"

enum { KERNELS = 2000, ROUNDS = 2 * KERNELS };

static CUcontext contexts[2];
static void *library, *module, *graph, *kernels[KERNELS], *function;
static char names[KERNELS][32];
static _Atomic unsigned trapped;

static int kernel_get_function(int round) {
    return cuda.cuCtxSetCurrent(contexts[round / KERNELS]) ?: cuda.cuKernelGetFunction(&function, kernels[round % KERNELS]);
}

static int library_get_kernel(int round) {
    return cuda.cuLibraryGetKernel(&kernels[round % KERNELS], library, names[round % KERNELS]);
}

static int library_get_module(int round) {
    return cuda.cuCtxSetCurrent(contexts[round % 2]) ?: cuda.cuLibraryGetModule(&(void *){NULL}, library);
}

static int module_get_function(int round) {
    return cuda.cuModuleGetFunction(&function, module, names[round % 100]) ?: cuda.cuFuncLoad(function);
}

static int allocate(int round) {
    CUdeviceptr pointer;
    return cuda.cuMemAlloc_v2(&pointer, (size_t)1 << round % 26) ?: cuda.cuMemFree_v2(pointer);
}

static int allocate_async(int round) {
    CUdeviceptr pointer;
    return cuda.cuMemAllocAsync(&pointer, (size_t)1 << round % 26, NULL) ?: cuda.cuMemFreeAsync(pointer, NULL);
}

static int synchronize(int round) {
    return round % 2 ? cuda.cuCtxSynchronize() : cuda.cuStreamSynchronize(NULL);
}

static int launch_graph(int round) {
    (void)round;
    return cuda.cuGraphLaunch(graph, NULL);
}

static int get_info(int round) {
    (void)round;
    return cuda.cuMemGetInfo_v2(&(size_t){0}, &(size_t){0});
}

static const struct {
    const char *name;
    int (*call)(int round);
} calls[] = {
    {"cuLibraryGetKernel", library_get_kernel},
    {"cuKernelGetFunction", kernel_get_function},
    {"cuLibraryGetModule", library_get_module},
    {"cuModuleGetFunction", module_get_function},
    {"cuMemAlloc", allocate},
    {"cuMemAllocAsync", allocate_async},
    {"cuCtxSynchronize", synchronize},
    {"cuGraphLaunch", launch_graph},
    {"cuMemGetInfo", get_info},
};

static void count_call(int signal_number) {
    (void)signal_number;
    trapped++;
}

#define ALLOW(number) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

// It holds for this thread alone, and can't be lifted.
static void trap_system_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(SYS_rt_sigreturn), ALLOW(SYS_exit), ALLOW(SYS_mmap), ALLOW(SYS_munmap),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        ALLOW(F_OFD_GETLK),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        err(1, "seccomp");
}

static void run_rounds(size_t index) {
    for (int round = 0; round < ROUNDS; round++)
        if (calls[index].call(round))
            errx(1, "%s failed", calls[index].name);
}

// Another module's unload must cost the remaining kernels nothing. The thread
// leaves without the C library's clean-up, which makes system calls.
static void *measure(void *index) {
    void *other;
    cuda.cuCtxSetCurrent(contexts[0]);
    run_rounds((size_t)index);
    if (cuda.cuModuleLoadData(&other, "") || cuda.cuModuleUnload(other) || get_info(0))
        errx(1, "can't load a module");
    trap_system_calls();
    run_rounds((size_t)index);
    syscall(SYS_exit, 0);
    return NULL;
}

int main(void) {
    void *node;
    signal(SIGSYS, count_call);
    bind_cuda("procaddress");
    if (cuda.cuInit(0) || cuda.cuCtxCreate_v2(&contexts[1], 0, 0) || cuda.cuCtxCreate_v2(&contexts[0], 0, 0) ||
        cuda.cuModuleLoadData(&module, "") || cuda.cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0) ||
        cuda.cuGraphCreate(&graph, 0) || cuda.cuGraphAddMemAllocNode(&node, graph, NULL, 0, &(CUmemAllocNodeParams){.bytes = 1 << 20}) ||
        cuda.cuGraphInstantiateWithFlags(&graph, graph, 0))
        errx(1, "can't start");
    for (int i = 0; i < KERNELS; i++)
        snprintf(names[i], sizeof names[i], "%d_gemm", i);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, measure, (void *)i) || pthread_join(thread, NULL))
            errx(1, "can't start a thread");
        printf("%s %u\n", calls[i].name, atomic_exchange(&trapped, 0));
    }
    return 0;
}
