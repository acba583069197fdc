// libnvidia-ml.so.1: the processes on a GPU, and how busy they keep it.
#include <limits.h>
#include <time.h>

#include "nvml.h"
#include "shared.h"

struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

struct sample {
    unsigned pid;
    unsigned long long time;
    unsigned cores, memory, encoder, decoder;
};

// A context may take no memory here, so a process with only work counts too.
static bool has_queue(int row, device_t device) {
    const struct engines *all = &shared_table()->engines;
    for (int i = 0; i < all->queues_used; i++)
        if (all->queue[i].row == row + 1 && all->queue[i].minor == device->minor)
            return true;
    return false;
}

static void list_processes(device_t device, struct process *processes, unsigned room, unsigned *count) {
    struct table *table = shared_table();
    for (int row = 0; row < table->rows && row < MAX_PROCESSES; row++) {
        uint64_t held = table->held[row][device->minor];
        unsigned pid = held || has_queue(row, device) ? shared_pid(row) : 0;
        if (pid && (*count)++ < room)
            processes[*count - 1] = (struct process){pid, held, device->parent ? (unsigned)device->gpu_instance : UINT_MAX,
                                                     device->parent ? 0 : UINT_MAX};
    }
}

EXPORT int nvmlDeviceGetComputeRunningProcesses_v3(device_t device, unsigned *count, struct process *processes) {
    REQUIRED(device && count);
    unsigned room = *count;
    *count = 0;
    list_processes(device, processes, room, count);
    for (int i = 0; i < machine->instance_count; i++)
        if (machine->instances[i].parent == device)
            list_processes(&machine->instances[i], processes, room, count);
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

// The percent of the time that each queue ran, between the last two looks that
// were a sampling period apart.
static const unsigned *busy_percents(uint64_t *now_us) {
    enum { PERIOD_US = 166000 };
    static unsigned percent[QUEUES];
    static uint64_t busy[QUEUES], looked_at;
    static int row[QUEUES];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *now_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
    if (*now_us - looked_at < PERIOD_US)
        return percent;
    for (int i = 0; i < QUEUES; i++) {
        const struct queue *queue = &shared_table()->engines.queue[i];
        uint64_t ran = queue->row == row[i] && queue->busy > busy[i] ? (queue->busy - busy[i]) / 10 / (*now_us - looked_at) : 0;
        percent[i] = ran < 100 ? (unsigned)ran : 100;
        busy[i] = queue->busy;
        row[i] = queue->row;
    }
    looked_at = *now_us;
    return percent;
}

static unsigned list_samples(device_t device, struct sample samples[QUEUES]) {
    uint64_t now;
    const unsigned *percent = busy_percents(&now);
    unsigned count = 0;
    for (int i = 0; i < QUEUES; i++) {
        const struct queue *queue = &shared_table()->engines.queue[i];
        int row = queue->row;
        if (row && queue->minor == device->minor && percent[i])
            samples[count++] = (struct sample){.pid = shared_pid(row - 1), .time = now, .cores = percent[i]};
    }
    return count;
}

EXPORT int nvmlDeviceGetProcessUtilization(device_t device, struct sample *samples, unsigned *count, unsigned long long since) {
    OPTIONAL(device && count);
    struct sample all[QUEUES];
    unsigned room = samples ? *count : 0;
    if (device->in_mig_mode)
        return NOT_SUPPORTED;
    if (!(*count = list_samples(device, all)) || all[0].time <= since)
        return NOT_FOUND;
    for (unsigned i = 0; i < *count && i < room; i++)
        samples[i] = all[i];
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

// Cores, memory.
EXPORT int nvmlDeviceGetUtilizationRates(device_t device, unsigned rates[2]) {
    OPTIONAL(device && rates);
    struct sample all[QUEUES];
    unsigned sum = 0;
    for (unsigned i = list_samples(device, all); i-- > 0;)
        sum += all[i].cores;
    rates[0] = sum < 100 ? sum : 100;
    rates[1] = 0;
    return device->in_mig_mode ? NOT_SUPPORTED : SUCCESS;
}
