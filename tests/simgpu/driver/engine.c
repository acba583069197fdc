// There is no daemon: whoever looks at a GPU first plays it forward to the present.
#include "engine.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "clock.h"
#include "shared.h"

// A launch blocks when this many like it are queued, as on hardware.
enum { QUEUE_DEPTH = 1024 };
#define LIVENESS_INTERVAL 20000000

static struct queue *_Atomic own[MAX_GPUS];

static void forget_in_child(void) {
    for (int minor = 0; minor < MAX_GPUS; minor++)
        own[minor] = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void pause_for(uint64_t ns) {
    int saved_errno = errno;
    struct timespec length = as_timespec(ns);
    nanosleep(&length, NULL);
    errno = saved_errno;
}

// The first collective whose peers have not all arrived stops the queue's progress.
static uint64_t reachable(const struct engines *all, struct queue *queue) {
    for (; queue->first_wait < queue->waits; queue->first_wait++) {
        const struct meeting *wait = &queue->wait[queue->first_wait % WAITS];
        if (all->arrivals[wait->round % ROUNDS] < wait->ranks * (wait->round / ROUNDS + 1))
            return wait->position;
    }
    return queue->submitted;
}

static void run(const struct engines *all, struct queue *queue, uint64_t start, uint64_t length) {
    uint64_t before = queue->done;
    queue->done = least(before + length, reachable(all, queue));
    queue->busy += length;
    for (uint64_t ticket = queue->first_mark; ticket < queue->marks; ticket++) {
        struct mark *mark = &queue->mark[ticket % MARKS];
        if (!mark->time && mark->position <= queue->done)
            mark->time = start + (mark->position - before);
        if (mark->time && ticket == queue->first_mark)
            queue->first_mark++;
        else if (mark->position > queue->done && !queue->unordered)
            break;
    }
}

static struct queue *next_with_work(struct engines *all, int minor, int first) {
    for (int i = 0; i < all->queues_used; i++) {
        struct queue *queue = &all->queue[(first + i) % all->queues_used];
        if (queue->row && queue->minor == minor && queue->done < queue->submitted)
            return queue;
    }
    return NULL;
}

static void play(struct engines *all, int minor, uint64_t now) {
    struct engine *gpu = &all->gpu[minor];
    for (struct queue *queue; gpu->time < now && (queue = next_with_work(all, minor, gpu->current + !gpu->slice_left));) {
        if (queue - all->queue != gpu->current || !gpu->slice_left) {
            gpu->current = (int)(queue - all->queue);
            gpu->slice_left = sim_machine()->timings.time_slice;
        }
        uint64_t length = least(gpu->slice_left, now - gpu->time);
        if (reachable(all, queue) == queue->submitted)
            length = least(length, queue->submitted - queue->done);
        run(all, queue, gpu->time, length);
        gpu->time += length;
        gpu->slice_left = queue->done == queue->submitted ? 0 : gpu->slice_left - length;
    }
    gpu->time = now;
}

static struct engines *enter(int minor) {
    struct engines *all = &shared_table()->engines;
    int row = shared_row() + 1;
    for (int spins = 0, holder = 0; !atomic_compare_exchange_weak(&all->holder, &holder, row); holder = 0) {
        if (++spins % 64 == 0)
            sched_yield();
        if (spins % 4096 == 0 && holder && !shared_is_alive(holder - 1))
            atomic_compare_exchange_strong(&all->holder, &holder, 0);
    }
    uint64_t now = clock_now();
    play(all, minor, now);
    if (now - all->swept_at > LIVENESS_INTERVAL) {
        all->swept_at = now;
        for (struct queue *queue = all->queue; queue < all->queue + all->queues_used; queue++)
            if (queue->row && !shared_is_alive(queue->row - 1))
                queue->row = 0;
    }
    return all;
}

static void leave(struct engines *all) {
    atomic_store_explicit(&all->holder, 0, memory_order_release);
}

struct queue *engine_queue(const struct sim_gpu *gpu) {
    if (own[gpu->minor])
        return own[gpu->minor];
    struct engines *all = enter(gpu->minor);
    for (int i = 0; !own[gpu->minor]; i++) {
        if (i == QUEUES)
            abort();
        struct queue *queue = &all->queue[i];
        if (queue->row && (queue->row != shared_row() + 1 || queue->minor != gpu->minor))
            continue;
        memset(queue, 0, offsetof(struct queue, mark));
        queue->row = shared_row() + 1;
        queue->minor = gpu->minor;
        all->queues_used = i < all->queues_used ? all->queues_used : i + 1;
        own[gpu->minor] = queue;
    }
    leave(all);
    return own[gpu->minor];
}

uint64_t engine_submit(struct queue *queue, uint64_t duration) {
    for (;; pause_for(duration * QUEUE_DEPTH / 4)) {
        struct engines *all = enter(queue->minor);
        bool room = duration < 1000 || queue->submitted - queue->done < duration * QUEUE_DEPTH || duration * QUEUE_DEPTH < queue->longest;
        uint64_t position = room ? queue->submitted += duration : 0;
        queue->longest = duration > queue->longest ? duration : queue->longest;
        leave(all);
        if (room)
            return position;
    }
}

uint64_t engine_submit_collective(struct queue *queue, uint64_t duration, uint64_t round, unsigned ranks) {
    struct engines *all = enter(queue->minor);
    for (int minor = 0; minor < MAX_GPUS; minor++)
        play(all, minor, all->gpu[queue->minor].time);
    queue->wait[queue->waits++ % WAITS] = (struct meeting){queue->submitted, round, ranks};
    all->arrivals[round % ROUNDS]++;
    uint64_t position = queue->submitted += duration;
    leave(all);
    return position;
}

uint64_t engine_mark(struct queue *queue, uint64_t position, uint64_t *time) {
    struct engines *all = enter(queue->minor);
    uint64_t ticket = queue->marks;
    if (!(*time = position <= queue->done ? all->gpu[queue->minor].time : 0)) {
        if (ticket - queue->first_mark >= MARKS)
            abort();
        if (ticket == queue->first_mark)
            queue->unordered = false;
        else
            queue->unordered |= position < queue->mark[(ticket - 1) % MARKS].position;
        queue->mark[queue->marks++ % MARKS] = (struct mark){position, 0};
    }
    leave(all);
    return ticket;
}

uint64_t engine_time_of(struct queue *queue, uint64_t ticket) {
    struct engines *all = enter(queue->minor);
    uint64_t time = queue->marks - ticket > MARKS ? 1 : queue->mark[ticket % MARKS].time;
    leave(all);
    return time;
}

// It spins near the end, as the driver does.
void engine_wait(struct queue *queue, uint64_t position) {
    enum { WAKE_UP_TIME = 80000, SPIN_TIME = 200000 };
    for (uint64_t start = clock_now();;) {
        struct engines *all = enter(queue->minor);
        position = least(position, queue->submitted);
        uint64_t left = position > queue->done ? position - queue->done : 0;
        leave(all);
        if (!left)
            return;
        if (left > 2 * WAKE_UP_TIME)
            pause_for(left - WAKE_UP_TIME);
        else if (clock_now() - start > SPIN_TIME + 50 * left)
            pause_for(1);
        else
            sched_yield();
    }
}

uint64_t engine_busy(struct queue *queue, uint64_t *now) {
    struct engines *all = enter(queue->minor);
    uint64_t busy = queue->busy;
    *now = all->gpu[queue->minor].time;
    leave(all);
    return busy;
}
