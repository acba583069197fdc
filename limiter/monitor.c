#include "monitor.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "brackets.h"
#include "driver.h"
#include "process_lock.h"
#include "report.h"
#include "sharing.h"

#define BUSY_TICK MS
#define QUIET_TICK (5 * MS)
#define IDLE_TICK (20 * MS)

_Atomic bool monitor_idle;

// Held while the meters are made, and for each tick.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct meter *meters[MAX_DEVICES];
static _Atomic bool started;
static bool stopped;

static void forget_in_child(void) {
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (int device = 0; device < MAX_DEVICES; device++)
        meters[device] = NULL;
    monitor_idle = started = false;
}

RESET_ON_FORK(forget_in_child)

// Returns the time until the next tick.
static uint64_t tick(void) {
    uint64_t now = now_ns(), pause = IDLE_TICK;
    bool needed = false;
    for (int device = 0; device < MAX_DEVICES; device++) {
        struct meter *meter = meters[device];
        if (!meter)
            continue;
        pthread_mutex_lock(&meter->mutex);
        brackets_collect(meter, now);
        bool busy = sharing_update(meter, now);
        pthread_mutex_unlock(&meter->mutex);
        needed |= meter->needed;
        if (meter->needed && pause > BUSY_TICK)
            pause = busy ? BUSY_TICK : QUIET_TICK;
    }
    monitor_idle = !needed;
    return pause;
}

static void *run(void *unused) {
    capture_relax();
    for (uint64_t pause = BUSY_TICK;; pthread_mutex_unlock(&mutex)) {
        sleep_for(pause);
        pthread_mutex_lock(&mutex);
        if (stopped) {
            pthread_mutex_unlock(&mutex);
            return unused;
        }
        pause = tick();
    }
}

// Registered after the driver's own, so it runs before the driver shuts down.
static void stop(void) {
    pthread_mutex_lock(&mutex);
    stopped = true;
    pthread_mutex_unlock(&mutex);
}

// Before glibc 2.34 threads are in a library that only the driver may have loaded.
static void start_thread(void) {
    __typeof__(pthread_create) *create = driver_dependency("pthread_create");
    __typeof__(pthread_detach) *detach = driver_dependency("pthread_detach");
    sigset_t all, before;
    pthread_t thread;
    // The program's signals must never land on this thread.
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool running = create && detach && create(&thread, NULL, run, NULL) == 0 && detach(thread) == 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (running)
        atexit(stop);
    else
        report("can't start a thread, so GPU time is shared less exactly");
}

// A debt on one of several GPUs is kept short: work on the others may be
// spinning until this one catches up.
static struct meter *new_meter(struct budget *budget, int devices) {
    struct meter *meter = calloc(1, sizeof *meter);
    if (meter) {
        meter->budget = budget;
        meter->longest_debt = devices > 1 ? SECOND : 10 * SECOND;
        meter->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    }
    return meter;
}

static void start(void) {
    int saved_errno = errno, devices = 0;
    pthread_mutex_lock(&mutex);
    if (!started && REAL(cuDeviceGetCount, &devices) == CUDA_SUCCESS) {
        bool any = false;
        for (CUdevice device = 0; device < devices && device < MAX_DEVICES; device++) {
            struct budget *budget = NULL;
            if (budget_of_device(device, &budget) == CUDA_SUCCESS && budget)
                any |= (meters[device] = new_meter(budget, devices)) != NULL;
        }
        tick();
        if (any)
            start_thread();
        started = true;
    }
    pthread_mutex_unlock(&mutex);
    errno = saved_errno;
}

struct meter *monitor_current_meter(void) {
    CUdevice device;
    if (REAL(cuCtxGetDevice, &device) != CUDA_SUCCESS || device >= MAX_DEVICES)
        return NULL;
    if (!started)
        start();
    return meters[device];
}

void monitor_drop_context(CUcontext context) {
    if (!started || !context)
        return;
    CUstreamCaptureMode mode = capture_relax();
    for (int device = 0; device < MAX_DEVICES; device++) {
        if (meters[device]) {
            pthread_mutex_lock(&meters[device]->mutex);
            brackets_drop_context(meters[device], context);
            pthread_mutex_unlock(&meters[device]->mutex);
        }
    }
    capture_restore(mode);
}
