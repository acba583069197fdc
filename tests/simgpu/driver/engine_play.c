// How a simulated GPU spends its time. It runs the kernels of one process at a
// time, and moves on when that has none or has had its slice.
#include <stddef.h>

#include "engine_state.h"

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static struct operation *front(struct engines *all, int index) {
    return &all->operation[index][all->channel[index].head % CHANNEL_DEPTH];
}

static bool has_work(const struct engines *all, int index, int minor) {
    const struct channel *channel = &all->channel[index];
    return channel->head != channel->tail && channel->queue && all->queue[channel->queue - 1].minor == minor;
}

static bool is_kernel(const struct operation *operation) {
    return operation->kind <= OPERATION_COLLECTIVE;
}

static bool needs_slice(const struct operation *operation) {
    return is_kernel(operation) || (operation->kind == OPERATION_EVENT && sim_machine()->timings.events_wait_for_turn);
}

static bool awaits_peers(const struct engines *all, const struct operation *operation) {
    if (operation->kind == OPERATION_WAIT)
        return all->channel[operation->peer].head <= operation->value;
    return operation->kind == OPERATION_COLLECTIVE &&
           all->arrivals[operation->value % ROUNDS] < operation->peer * (operation->value / ROUNDS + 1);
}

// Gives the GPU to the next queue that wants it, unless the present one may go on.
static void schedule(struct engines *all, int minor) {
    struct engine *gpu = &all->gpu[minor];
    uint64_t wanting = 0;
    for (int i = 0; i < all->channels_used; i++)
        if (has_work(all, i, minor) && needs_slice(front(all, i)))
            wanting |= UINT64_C(1) << all->channel[i].queue;
    if (gpu->slice_left && wanting >> gpu->queue & 1)
        return;
    gpu->slice_left = 0;
    if (!wanting)
        return;
    uint64_t later = wanting >> (gpu->queue + 1) << (gpu->queue + 1);
    int next = __builtin_ctzll(later ? later : wanting);
    gpu->switch_left = next == gpu->queue ? 0 : sim_machine()->timings.context_switch;
    gpu->slice_left = sim_machine()->timings.time_slice;
    gpu->queue = next;
}

// Lists the channels whose front operation runs now. Returns how many there are.
static int list_running(struct engines *all, int minor, int running[CHANNELS]) {
    const struct engine *gpu = &all->gpu[minor];
    int count = 0, wide = -1;
    for (int i = 0; i < all->channels_used; i++) {
        if (!has_work(all, i, minor))
            continue;
        const struct operation *operation = front(all, i);
        if (needs_slice(operation) && (all->channel[i].queue != gpu->queue || !gpu->slice_left || gpu->switch_left))
            continue;
        if (operation->kind != OPERATION_WIDE_KERNEL)
            running[count++] = i;
        else if (wide < 0 || all->channel[i].front_at < all->channel[wide].front_at)
            wide = i;
    }
    if (wide >= 0)
        running[count++] = wide;
    return count;
}

static void end_front(struct engines *all, int index, uint64_t time) {
    struct channel *channel = &all->channel[index];
    if (front(all, index)->kind == OPERATION_EVENT)
        front(all, index)->value = time;
    channel->head++;
    channel->progress = 0;
    channel->front_at = time;
}

// Ends what needs no more time. That comes before the next queue is chosen, so
// that an event between two kernels doesn't cost a process its slice.
static void end_finished(struct engines *all, int minor) {
    for (bool ended = true; ended;) {
        int running[CHANNELS], count = list_running(all, minor, running);
        ended = false;
        for (int i = 0; i < count; i++) {
            const struct operation *operation = front(all, running[i]);
            if (all->channel[running[i]].progress == operation->duration && !awaits_peers(all, operation)) {
                end_front(all, running[i], all->gpu[minor].time);
                ended = true;
            }
        }
    }
}

// Runs until the next change, for at most length.
static void step(struct engines *all, int minor, uint64_t length) {
    struct engine *gpu = &all->gpu[minor];
    int running[CHANNELS], count = list_running(all, minor, running), advancing = 0;
    bool computing = false;
    if (gpu->slice_left)
        length = least(length, gpu->switch_left ? gpu->switch_left : gpu->slice_left);
    for (int i = 0; i < count; i++) {
        const struct operation *operation = front(all, running[i]);
        computing |= is_kernel(operation);
        if (awaits_peers(all, operation))
            continue;
        length = least(length, operation->duration - all->channel[running[i]].progress);
        running[advancing++] = running[i];
    }
    gpu->time += length;
    for (int i = 0; i < advancing; i++) {
        struct channel *channel = &all->channel[running[i]];
        channel->left -= length;
        if ((channel->progress += length) == front(all, running[i])->duration)
            end_front(all, running[i], gpu->time);
    }
    if (computing)
        all->queue[gpu->queue - 1].busy += length;
    if (gpu->slice_left)
        *(gpu->switch_left ? &gpu->switch_left : &gpu->slice_left) -= length;
}

void engines_play(struct engines *all, int minor, uint64_t now) {
    for (struct engine *gpu = &all->gpu[minor];; step(all, minor, now - gpu->time)) {
        end_finished(all, minor);
        schedule(all, minor);
        if (gpu->time >= now)
            return;
    }
}
