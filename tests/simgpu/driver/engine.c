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

#define LIVENESS_INTERVAL 20000000

// The lock guards these too. They are this process's queue on each GPU, as a
// channel names it, and for each of its channels the stream that has it and the
// events that have yet to read their time from it.
static int own_queue[MAX_GPUS];
static struct {
    const struct ticket *stream;
    struct mark **marks;
} own_channel[CHANNELS];

static void forget_in_child(void) {
    memset(own_queue, 0, sizeof own_queue);
    memset(own_channel, 0, sizeof own_channel);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void pause_for(uint64_t ns) {
    int saved_errno = errno;
    struct timespec length = as_timespec(ns);
    nanosleep(&length, NULL);
    errno = saved_errno;
}

static void free_the_dead(struct engines *all) {
    for (struct queue *queue = all->queue; queue < all->queue + all->queues_used; queue++)
        if (queue->row && !shared_is_alive(queue->row - 1))
            queue->row = 0;
    for (struct channel *channel = all->channel; channel < all->channel + all->channels_used; channel++)
        if (channel->queue && !all->queue[channel->queue - 1].row)
            *channel = (struct channel){0};
}

static struct engines *lock(void) {
    struct engines *all = &shared_table()->engines;
    int row = shared_row() + 1;
    for (int spins = 0, holder = 0; !atomic_compare_exchange_weak(&all->holder, &holder, row); holder = 0) {
        if (++spins % 64 == 0)
            sched_yield();
        if (spins % 4096 == 0 && holder && !shared_is_alive(holder - 1))
            atomic_compare_exchange_strong(&all->holder, &holder, 0);
    }
    return all;
}

static void unlock(struct engines *all) {
    atomic_store_explicit(&all->holder, 0, memory_order_release);
}

// Takes the lock, and brings the GPU to the present.
static struct engines *enter(int minor) {
    uint64_t now = clock_now();
    struct engines *all = lock();
    engines_play(all, minor, now);
    if (now > all->swept_at + LIVENESS_INTERVAL) {
        all->swept_at = now;
        free_the_dead(all);
    }
    return all;
}

static int queue_on(struct engines *all, int minor) {
    for (int i = 0; !own_queue[minor]; i++) {
        if (i == QUEUES)
            abort();
        if (all->queue[i].row)
            continue;
        all->queue[i] = (struct queue){.row = shared_row() + 1, .minor = minor};
        all->queues_used = i < all->queues_used ? all->queues_used : i + 1;
        own_queue[minor] = i + 1;
    }
    return own_queue[minor];
}

// A stream keeps its channel for as long as it has work there.
static int channel_for(struct engines *all, int minor, const struct ticket *stream) {
    if (stream->channel && own_channel[stream->channel - 1].stream == stream)
        return stream->channel - 1;
    int queue = queue_on(all, minor), index = 0;
    while (index < CHANNELS && (all->channel[index].queue != queue || all->channel[index].head != all->channel[index].tail))
        index++;
    for (int i = 0; index == CHANNELS; i++) {
        if (i == CHANNELS)
            abort();
        if (all->channel[i].queue)
            continue;
        all->channel[index = i].queue = queue;
        all->channels_used = i < all->channels_used ? all->channels_used : i + 1;
        own_channel[i].marks = calloc(CHANNEL_DEPTH, sizeof(struct mark *));
    }
    own_channel[index].stream = stream;
    return index;
}

static struct mark **waiting_mark(struct ticket ticket) {
    return &own_channel[ticket.channel - 1].marks[ticket.number % CHANNEL_DEPTH];
}

static bool has_ended(const struct engines *all, struct ticket ticket) {
    return !ticket.channel || all->channel[ticket.channel - 1].head > ticket.number;
}

static void detach(struct mark *mark) {
    if (mark->ticket.channel && own_channel[mark->ticket.channel - 1].marks && *waiting_mark(mark->ticket) == mark)
        *waiting_mark(mark->ticket) = NULL;
}

static void read_time(const struct engines *all, struct mark *mark) {
    if (mark && mark->ticket.channel && !mark->time && has_ended(all, mark->ticket)) {
        mark->time = all->operation[mark->ticket.channel - 1][mark->ticket.number % CHANNEL_DEPTH].value;
        detach(mark);
    }
}

static void submit(int minor, struct ticket *last, struct operation operation, struct mark *mark) {
    struct engines *all = enter(minor);
    int index = channel_for(all, minor, last);
    while (all->channel[index].tail - all->channel[index].head == CHANNEL_DEPTH) {
        uint64_t left = all->channel[index].left;
        unlock(all);
        pause_for(left / 64);
        index = channel_for(all = enter(minor), minor, last);
    }
    if (operation.kind == OPERATION_COLLECTIVE) {
        for (int other = 0; other < MAX_GPUS; other++)
            engines_play(all, other, all->gpu[minor].time);
        all->arrivals[operation.value % ROUNDS]++;
    }
    struct channel *channel = &all->channel[index];
    if (channel->head == channel->tail)
        channel->front_at = all->gpu[minor].time;
    *last = (struct ticket){index + 1, channel->tail};
    read_time(all, *waiting_mark(*last));
    if (mark) {
        detach(mark);
        *mark = (struct mark){*last, 0};
    }
    *waiting_mark(*last) = mark;
    all->operation[index][channel->tail++ % CHANNEL_DEPTH] = operation;
    channel->left += operation.duration;
    unlock(all);
}

void engine_submit(const struct sim_gpu *gpu, struct ticket *last, struct operation operation) {
    submit(gpu->minor, last, operation, NULL);
}

void engine_mark(const struct sim_gpu *gpu, struct ticket *last, struct mark *mark) {
    submit(gpu->minor, last, (struct operation){.kind = OPERATION_EVENT, .duration = sim_machine()->timings.event_pair / 2}, mark);
}

uint64_t engine_time_of(struct mark *mark) {
    struct engines *all = lock();
    read_time(all, mark);
    if (!mark->time) {
        int minor = all->queue[all->channel[mark->ticket.channel - 1].queue - 1].minor;
        unlock(all);
        read_time(all = enter(minor), mark);
    }
    uint64_t time = mark->time;
    unlock(all);
    return time;
}

void engine_forget(struct mark *mark) {
    struct engines *all = lock();
    detach(mark);
    unlock(all);
}

// The least time that an operation still needs, with those before it.
static uint64_t time_left(const struct engines *all, struct ticket ticket) {
    const struct channel *channel = &all->channel[ticket.channel - 1];
    uint64_t left = channel->left;
    for (uint64_t later = ticket.number + 1; later < channel->tail; later++)
        left -= all->operation[ticket.channel - 1][later % CHANNEL_DEPTH].duration;
    return left;
}

// It spins near the end, as the driver does.
void engine_wait(const struct sim_gpu *gpu, const struct ticket *awaited) {
    enum { WAKE_UP_TIME = 80000, SPIN_TIME = 200000 };
    struct engines *all = enter(gpu->minor);
    struct ticket ticket = *awaited;
    for (uint64_t start = all->gpu[gpu->minor].time; !has_ended(all, ticket); all = enter(gpu->minor)) {
        uint64_t left = time_left(all, ticket), waited = all->gpu[gpu->minor].time - start;
        unlock(all);
        if (left > 2 * WAKE_UP_TIME)
            pause_for(left - WAKE_UP_TIME);
        else if (waited > SPIN_TIME + 50 * left)
            pause_for(1);
        else
            clock_poll(left);
    }
    unlock(all);
}

void engine_wait_for_all(const struct sim_gpu *gpu) {
    struct ticket last[CHANNELS];
    int count = 0;
    struct engines *all = lock();
    for (int i = 0; own_queue[gpu->minor] && i < all->channels_used; i++)
        if (all->channel[i].queue == own_queue[gpu->minor] && all->channel[i].head != all->channel[i].tail)
            last[count++] = (struct ticket){i + 1, all->channel[i].tail - 1};
    unlock(all);
    while (count)
        engine_wait(gpu, &last[--count]);
}

uint64_t engine_busy(const struct sim_gpu *gpu, uint64_t *now) {
    struct engines *all = enter(gpu->minor);
    uint64_t busy = all->queue[queue_on(all, gpu->minor) - 1].busy;
    *now = all->gpu[gpu->minor].time;
    unlock(all);
    return busy;
}
