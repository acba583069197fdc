// A preloaded library that puts several processes on one virtual clock, so that a
// test of pacing gives the same result on any host. One thread runs at a time.
// The clock moves when that thread reads it or calls the driver, and jumps when
// all sleep.
//
// VIRTUAL_CLOCK="INDEX COUNT CALL_NS FILE" makes this process one of COUNT that
// map FILE, in which a call that queues work takes CALL_NS. It must not fork.
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../driver/clock.h"

#define EXPORT __attribute__((visibility("default")))

// In nanoseconds: a read of the clock, a yield, the lateness of Linux's timers,
// and how long a thread that is due waits for the one that runs.
enum { READ_TIME = 25, YIELD_TIME = 2000, TIMER_SLACK = 55000, QUANTUM = 200000 };
enum { MAX_THREADS = 128 };

// As on a machine that has been up for a while.
#define EPOCH UINT64_C(1000000000000)

struct thread {
    // One more than its process's index, or 0 if it has ended.
    int process;
    _Atomic int may_run;
    uint64_t due;
};

static struct {
    _Atomic int arrived;
    int count;
    // The time since the start, and when the next of the waiting threads is due.
    uint64_t now, next_due;
    struct thread threads[MAX_THREADS];
} *world;

static __thread struct thread *self;
static uint64_t call_time;

static void wait_for_turn(void) {
    int saved_errno = errno;
    while (!self->may_run)
        syscall(SYS_futex, &self->may_run, FUTEX_WAIT, 0, NULL, NULL, 0);
    errno = saved_errno;
}

static struct thread *earliest_but(const struct thread *excluded) {
    struct thread *earliest = NULL;
    for (struct thread *thread = world->threads; thread < world->threads + world->count; thread++)
        if (thread->process && thread != excluded && (!earliest || thread->due < earliest->due))
            earliest = thread;
    return earliest;
}

static void run_earliest(void) {
    struct thread *next = earliest_but(NULL), *after = earliest_but(next);
    if (!next)
        return;
    world->now = next->due > world->now ? next->due : world->now;
    world->next_due = after ? after->due : UINT64_MAX / 2;
    world->next_due = world->next_due > world->now ? world->next_due : world->now;
    if (next == self) {
        self->may_run = 1;
        return;
    }
    next->may_run = 1;
    syscall(SYS_futex, &next->may_run, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void rest(uint64_t ns) {
    self->due = world->now + ns;
    self->may_run = 0;
    run_earliest();
    wait_for_turn();
}

static void spend(uint64_t ns) {
    if ((world->now += ns) > world->next_due + QUANTUM)
        rest(0);
}

__attribute__((constructor)) static void join(void) {
    const char *setting = getenv("VIRTUAL_CLOCK");
    int index, count, length;
    if (!setting || sscanf(setting, "%d %d %" SCNu64 " %n", &index, &count, &call_time, &length) != 3 || index >= count || count > MAX_THREADS)
        errx(2, "VIRTUAL_CLOCK is not \"INDEX COUNT CALL_NS FILE\"");
    int file = open(setting + length, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof *world) != 0 ||
        (world = mmap(NULL, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        err(2, "%s", setting + length);
    self = &world->threads[index];
    self->process = index + 1;
    if (++world->arrived == count) {
        world->count = count;
        run_earliest();
    }
    wait_for_turn();
}

__attribute__((destructor)) static void leave(void) {
    int process = self->process;
    for (int i = 0; i < world->count; i++)
        if (world->threads[i].process == process)
            world->threads[i].process = 0;
    self = NULL;
    run_earliest();
}

EXPORT void virtual_clock_spend_call(void) {
    spend(call_time);
}

EXPORT void virtual_clock_poll(uint64_t ns) {
    rest(ns + YIELD_TIME);
}

// Before the process has joined, and after it has left, time stands still.
EXPORT int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    if (self)
        spend(READ_TIME);
    *time = as_timespec(EPOCH + (self ? world->now : 0));
    return 0;
}

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *length, struct timespec *left) {
    (void)clock, (void)left;
    if (flags)
        errx(2, "the virtual clock has no absolute sleeps");
    if (self)
        rest((uint64_t)length->tv_sec * 1000000000 + (uint64_t)length->tv_nsec + TIMER_SLACK);
    return 0;
}

EXPORT int nanosleep(const struct timespec *length, struct timespec *left) {
    return clock_nanosleep(CLOCK_MONOTONIC, 0, length, left);
}

EXPORT int sched_yield(void) {
    if (self)
        rest(YIELD_TIME);
    return 0;
}

// The holder of the lock may be waiting for its turn.
EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex) {
    int result;
    while ((result = pthread_mutex_trylock(mutex)) == EBUSY)
        sched_yield();
    return result;
}

struct start {
    struct thread *thread;
    void *(*routine)(void *), *argument;
};

static void *run_thread(void *given) {
    struct start start = *(struct start *)given;
    self = start.thread;
    wait_for_turn();
    free(given);
    void *result = start.routine(start.argument);
    self->process = 0;
    self = NULL;
    run_earliest();
    return result;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    struct start *start = malloc(sizeof *start);
    if (!start || world->count == MAX_THREADS)
        errx(2, "the virtual clock has no room for a thread");
    *start = (struct start){&world->threads[world->count++], routine, argument};
    *start->thread = (struct thread){.process = self->process, .due = world->next_due = world->now};
    if (create(thread, attributes, run_thread, start) != 0)
        errx(2, "can't start a thread");
    return 0;
}
