// Keeps a simulated GPU busy, and prints how busy the simulator says it was:
// "at NS BUSY_NS" every 10 ms, and at the end "launches N LONGEST_NS", with the
// longest that one took. Each argument is one of:
//
//   seconds=N     how long; or steps=N
//   kernel=US     how long each kernel is, or a list like 20x127,6000 at one launch shape
//   seed=N        draws from that list at random
//   blocks=N      the size of the grid; with shapes=N it takes that many sizes in turn
//   way=NAME      plain, ptsz, ex, cooperative, graph, streams, chained or capture
//   sync=N        waits after every Nth launch
//   rest=US       then sleeps; with no sync, after each launch
//   release=1     retains and releases the primary context after each launch
//   copy=MiB      first queues a copy on a side stream, and behind=N kernels after it
//   side=US       first launches a kernel of this length on a side stream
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
#include "durations.h"
#include "stalls.h"

#define CHECK(call)                                  \
    for (int result_ = cuda.call; result_ != 0;)     \
    errx(1, "%s: error %d", #call, result_)

static char **options;
static void *kernel, *streams[4], *graph, *event;
static unsigned blocks, shapes, launched;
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

static void sleep_for(uint64_t us) {
    struct timespec length = as_timespec(1000 * us);
    nanosleep(&length, NULL);
}

static void *print_busy_time(void *device) {
    int (*busy_time)(int, uint64_t *, uint64_t *) = find_function("libcuda.so.1", "simBusyTime");
    for (uint64_t busy, now; !done && busy_time((int)(intptr_t)device, &busy, &now) == 0; sleep_for(10000))
        printf("%d at %llu %llu\n", getpid(), (unsigned long long)now, (unsigned long long)busy);
    done = 2;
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
    CHECK(cuLaunchKernel(kernel, blocks + launched++ % shapes, 1, 1, 1, 1, 1, 0, stream, (void *[]){&ns}, NULL));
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

// Each kernel waits for the one before, on another stream.
static void launch_chained(void *stream, uint64_t ns) {
    CHECK(cuStreamWaitEvent(stream, event, 0));
    launch_on(stream, ns);
    CHECK(cuEventRecord(event, stream));
}

static void launch(const char *way, uint64_t ns, uint64_t count) {
    void *arguments[] = {&ns};
    if (strcmp(way, "plain") == 0)
        launch_on(NULL, ns);
    else if (strcmp(way, "streams") == 0)
        launch_on(streams[count % 4], ns);
    else if (strcmp(way, "chained") == 0)
        launch_chained(streams[count % 4], ns);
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

// The plain way leaves a side stream alone.
static void synchronize(const char *way) {
    if (strcmp(way, "plain") == 0) {
        CHECK(cuStreamSynchronize(NULL));
    } else {
        CHECK(cuCtxSynchronize());
    }
}

static void retain_and_release(void) {
    CUcontext context;
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuDevicePrimaryCtxRelease_v2(0));
}

static void fill_side_stream(void) {
    void *side;
    CHECK(cuStreamCreate(&side, 0));
    if (number("side"))
        launch_on(side, 1000 * number("side"));
    if (number("copy"))
        CHECK(cuMemcpyHtoDAsync_v2(0, NULL, number("copy") << 20, side));
    for (uint64_t i = 0; i < number("behind"); i++)
        launch_on(side, durations_next());
}

static void burn(void) {
    const char *way = text("way", "plain");
    uint64_t count = 0, longest = 0, sync = number("sync"), rest = number("rest"), steps = number("steps"), release = number("release");
    void *collective = text("collective", NULL) ? function_named(text("collective", NULL)) : NULL;
    for (int i = 0; i < 4; i++)
        CHECK(cuStreamCreate(&streams[i], 0));
    CHECK(cuEventCreate(&event, 0));
    capture_graph(1000 * number("kernel"), 0);
    if (number("wake")) {
        launch_on(NULL, 1000 * number("kernel"));
        sleep_for(1000 * number("wake"));
    }
    stalls_begin(1000000 * number("stall"));
    pthread_t printer;
    pthread_create(&printer, NULL, print_busy_time, (void *)(intptr_t)number("rank"));
    pthread_detach(printer);
    uint64_t now = clock_now(), end = now + (uint64_t)(1e9 * atof(text("seconds", "1")));
    fill_side_stream();
    while (steps ? count < steps : now < end) {
        if (collective)
            step_ranks(collective, durations_next(), count);
        else
            launch(way, durations_next(), count);
        uint64_t taken = clock_now() - now;
        longest = taken > longest ? taken : longest;
        count++;
        if (release)
            retain_and_release();
        if (sync && count % sync == 0)
            synchronize(way);
        if (rest && (!sync || count % sync == 0))
            sleep_for(rest);
        now = clock_now();
    }
    for (done = 1; done == 1;)
        sleep_for(1000);
    printf("%d launches %llu %llu\n", getpid(), (unsigned long long)count, (unsigned long long)longest);
}

int main(int count, char **arguments) {
    (void)count;
    options = arguments + 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    durations_read(text("kernel", "0"), number("seed"));
    blocks = (unsigned)atoi(text("blocks", "1"));
    shapes = (unsigned)atoi(text("shapes", "1"));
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
