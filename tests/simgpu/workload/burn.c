// Keeps a simulated GPU busy, and prints how busy the simulator says it was:
// "at NS BUSY_NS" every 10 ms, and "launches N" at the end. Each argument is one of:
//
//   seconds=N     how long; or steps=N
//   kernel=US     how long each kernel is; other=US makes every second one differ
//   way=NAME      plain, ptsz, ex, cooperative, graph, streams or capture
//   sync=1        waits for each launch
//   rest=US       then sleeps
//   wake=MS       launches one kernel, and sleeps this long before the rest
//   stall=MS      is kept from the CPU for this long, a tenth of the time
//   workers=N     forks, after CUDA has been used
//   collective=KERNEL_NAME, ranks=N, rank=R
//                 each step ends in a kernel that waits for the other ranks;
//                 without rank, this one thread drives them all
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../driver/clock.h"
#include "binding.h"
#include "stalls.h"

#define CHECK(call)                                  \
    for (int result_ = cuda.call; result_ != 0;)     \
    errx(1, "%s: error %d", #call, result_)

static char **options;
static void *kernel, *streams[4], *graph;
static _Atomic int done;

static const char *text(const char *name, const char *otherwise) {
    for (char **option = options; *option; option++)
        if (strncmp(*option, name, strlen(name)) == 0 && (*option)[strlen(name)] == '=')
            return *option + strlen(name) + 1;
    return otherwise;
}

static uint64_t number(const char *name) {
    return strtoull(text(name, "0"), NULL, 10);
}

static void *print_busy_time(void *device) {
    int (*busy_time)(int, uint64_t *, uint64_t *) = find_function("libcuda.so.1", "simBusyTime");
    for (uint64_t busy, now; !done && busy_time((int)(intptr_t)device, &busy, &now) == 0; usleep(10000))
        printf("%d at %llu %llu\n", getpid(), (unsigned long long)now, (unsigned long long)busy);
    return NULL;
}

static void use_device(int device) {
    static CUcontext contexts[8];
    if (!contexts[device])
        CHECK(cuDevicePrimaryCtxRetain(&contexts[device], device));
    CHECK(cuCtxSetCurrent(contexts[device]));
}

static void *function_named(const char *name) {
    void *module, *function;
    CHECK(cuModuleLoadData(&module, ""));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

static void launch_on(void *stream, uint64_t ns) {
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&ns}, NULL));
}

// Other work goes on while the capture is open.
static void capture_graph(uint64_t ns, int with_other_work) {
    CHECK(cuStreamBeginCapture_v2(streams[1], 0));
    for (int i = 0; i < 10; i++) {
        launch_on(streams[1], ns / 10);
        if (with_other_work)
            launch_on(streams[2], ns);
    }
    CHECK(cuStreamEndCapture(streams[1], &graph));
    CHECK(cuGraphInstantiateWithFlags(&graph, graph, 0));
}

static void launch(const char *way, uint64_t ns, uint64_t count) {
    void *arguments[] = {&ns};
    if (strcmp(way, "plain") == 0)
        launch_on(NULL, ns);
    else if (strcmp(way, "streams") == 0)
        launch_on(streams[count % 4], ns);
    else if (strcmp(way, "ptsz") == 0)
        CHECK(cuLaunchKernel_ptsz(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
    else if (strcmp(way, "ex") == 0)
        CHECK(cuLaunchKernelEx(&(CUlaunchConfig){.stream = streams[0]}, kernel, arguments, NULL));
    else if (strcmp(way, "cooperative") == 0)
        CHECK(cuLaunchCooperativeKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments));
    else if (strcmp(way, "graph") == 0)
        CHECK(cuGraphLaunch(graph, streams[0]));
    else if (strcmp(way, "capture") == 0)
        capture_graph(ns, 1);
    else
        errx(2, "unknown way \"%s\"", way);
}

// Each rank has more work than the one before, so that they fall out of step.
static void step_ranks(void *collective, uint64_t ns, uint64_t round) {
    unsigned ranks = (unsigned)number("ranks"), first = (unsigned)number("rank"), last = text("rank", NULL) ? first + 1 : ranks;
    for (unsigned rank = first; rank < last; rank++) {
        use_device((int)rank);
        launch_on(NULL, ns * (rank + 1));
        CHECK(cuLaunchKernel(collective, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(uint64_t){100000}, &round, &ranks}, NULL));
        launch_on(NULL, ns);
        launch_on(NULL, ns);
    }
    for (unsigned rank = first; rank < last; rank++) {
        use_device((int)rank);
        CHECK(cuCtxSynchronize());
    }
}

static void burn(void) {
    const char *way = text("way", "plain");
    uint64_t lengths[] = {1000 * number("kernel"), 1000 * number(text("other", NULL) ? "other" : "kernel")};
    uint64_t count = 0, sync = number("sync"), rest = number("rest"), steps = number("steps");
    void *collective = text("collective", NULL) ? function_named(text("collective", NULL)) : NULL;
    for (int i = 0; i < 4; i++)
        CHECK(cuStreamCreate(&streams[i], 0));
    capture_graph(lengths[0], 0);
    if (number("wake")) {
        launch_on(NULL, lengths[0]);
        usleep((useconds_t)(1000 * number("wake")));
    }
    stalls_begin(1000000 * number("stall"));
    pthread_t printer;
    pthread_create(&printer, NULL, print_busy_time, (void *)(intptr_t)number("rank"));
    for (uint64_t end = clock_now() + (uint64_t)(1e9 * atof(text("seconds", "1"))); steps ? count < steps : clock_now() < end; count++) {
        if (collective)
            step_ranks(collective, lengths[0], count);
        else
            launch(way, lengths[count % 2], count);
        if (sync)
            CHECK(cuCtxSynchronize());
        if (rest)
            usleep((useconds_t)rest);
    }
    done = 1;
    pthread_join(printer, NULL);
    printf("%d launches %llu\n", getpid(), (unsigned long long)count);
}

int main(int count, char **arguments) {
    (void)count;
    options = arguments + 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    bind_cuda("procaddress");
    CHECK(cuInit(0));
    use_device((int)number("rank"));
    kernel = function_named("work");
    if (!number("workers")) {
        burn();
        return 0;
    }
    launch_on(NULL, 1000);
    for (uint64_t i = 0; i < number("workers"); i++) {
        if (fork() == 0) {
            burn();
            exit(0);
        }
    }
    int status, failed = 0;
    while (wait(&status) > 0)
        failed |= status != 0;
    return failed;
}
