#include "listing.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "driver.h"
#include "pages.h"
#include "pids.h"

// NVML counts its users, so it stays open whatever the program does with it,
// short of shutting it down once too often.
static nvmlDevice_t open_device(struct budget *budget) {
    nvmlDevice_t device = NULL;
    if (!driver_load_nvml() || REAL(nvmlInit_v2) != NVML_SUCCESS)
        return NULL;
    if (REAL(nvmlDeviceGetHandleByUUID, budget->uuid, &device) != NVML_SUCCESS) {
        REAL(nvmlShutdown);
        return NULL;
    }
    return budget->listing.device = device;
}

static nvmlReturn_t ask_for_processes(nvmlDevice_t device, bool mps, unsigned *count, nvmlProcessInfo_v2_t *entries) {
    if (mps)
        return REAL(nvmlDeviceGetMPSComputeRunningProcesses_v3, device, count, entries);
    nvmlReturn_t result = REAL(nvmlDeviceGetComputeRunningProcesses_v3, device, count, entries);
    return result == NVML_ERROR_FUNCTION_NOT_FOUND ? REAL(nvmlDeviceGetComputeRunningProcesses_v2, device, count, entries) : result;
}

// The buffer is twice what is asked for: some 535 drivers write longer entries.
static nvmlReturn_t append_processes(struct process_list *list, nvmlDevice_t device, bool mps) {
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned room = 64; result == NVML_ERROR_INSUFFICIENT_SIZE && room <= MOST_LISTED; room *= 8) {
        nvmlProcessInfo_v2_t *entries = realloc(list->entries, (list->count + 2 * room) * sizeof *entries);
        if (!entries)
            return NVML_ERROR_MEMORY;
        list->entries = entries;
        unsigned count = room;
        result = ask_for_processes(device, mps, &count, entries + list->count);
        if (result == NVML_SUCCESS)
            list->count += (unsigned)smaller(count, room);
    }
    return result;
}

static const nvmlProcessInfo_v2_t *entry_of(const struct process_list *list, unsigned pid) {
    for (unsigned i = 0; i < list->count; i++)
        if (list->entries[i].pid == pid)
            return &list->entries[i];
    return NULL;
}

// Free the entries. The clients of MPS have a list of their own.
static struct process_list list_processes(struct budget *budget) {
    struct process_list list = {0};
    nvmlDevice_t device = budget->listing.device;
    nvmlReturn_t result = device ? append_processes(&list, device, false) : NVML_ERROR_UNINITIALIZED;
    if (result == NVML_ERROR_UNINITIALIZED && (device = open_device(budget)))
        result = append_processes(&list, device, false);
    list.valid = result == NVML_SUCCESS;
    if (list.valid && !(budget->listing.pid && entry_of(&list, budget->listing.pid)))
        append_processes(&list, device, true);
    return list;
}

// A process that holds nothing may not be listed.
static uint64_t memory_of(const struct process_list *list, unsigned pid) {
    const nvmlProcessInfo_v2_t *entry = entry_of(list, pid);
    return entry ? entry->usedGpuMemory : 0;
}

bool listing_shows_memory(const struct budget *budget) {
    return budget->listing.pid && budget->count;
}

bool listing_own_memory(struct budget *budget, uint64_t *bytes) {
    int saved_errno = errno;
    struct process_list list = list_processes(budget);
    *bytes = memory_of(&list, budget->listing.pid);
    free(list.entries);
    errno = saved_errno;
    return list.valid && *bytes != MEMORY_NOT_AVAILABLE;
}

bool listing_free_memory(struct budget *budget, uint64_t *bytes) {
    nvmlMemory_t memory = {0};
    nvmlDevice_t device = budget->listing.device;
    bool read = (device || (device = open_device(budget))) && REAL(nvmlDeviceGetMemoryInfo, device, &memory) == NVML_SUCCESS;
    *bytes = memory.free;
    return read;
}

// Takes and frees some bytes, and returns the one PID whose memory rose and fell
// by as much, or 0.
static unsigned probe(struct budget *budget, uint64_t bytes) {
    struct process_list before = list_processes(budget), during = {0}, after = {0};
    CUdeviceptr pointer;
    if (before.valid && REAL(cuMemAlloc_v2, &pointer, bytes) == CUDA_SUCCESS) {
        during = list_processes(budget);
        REAL(cuMemFree_v2, pointer);
        after = list_processes(budget);
    }
    unsigned found = 0, matches = 0;
    for (unsigned i = 0; after.valid && i < during.count; i++) {
        unsigned pid = during.entries[i].pid;
        uint64_t without = during.entries[i].usedGpuMemory - bytes;
        if (pid != found && memory_of(&before, pid) == without && memory_of(&after, pid) == without) {
            found = pid;
            matches++;
        }
    }
    free(before.entries);
    free(during.entries);
    free(after.entries);
    return matches == 1 ? found : 0;
}

// A neighbour may move in step by chance, but hardly twice. An entry that held
// memory before this process had a context is the MPS server's, to which some
// drivers put down all its clients' memory.
static unsigned search_by_probes(struct budget *budget, const struct process_list *before) {
    enum { ROUNDS = 12, SIZES = 8 };
    unsigned own = (unsigned)getpid(), earlier = 0;
    uint64_t seed = now_ns() / US + own;
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned found = probe(budget, GPU_PAGE * (round ? 1 + (seed + round) % SIZES : 1));
        if (found == own)
            return own;
        if (found && found == earlier)
            return memory_of(before, found) ? 0 : found;
        earlier = found ? found : earlier;
    }
    return 0;
}

static unsigned search_in_context(struct budget *budget, const struct process_list *before, CUcontext context) {
    CUcontext current = NULL;
    if (REAL(cuCtxGetCurrent, &current) != CUDA_SUCCESS || REAL(cuCtxSetCurrent, context) != CUDA_SUCCESS)
        return 0;
    CUstreamCaptureMode mode = capture_relax();
    unsigned pid = search_by_probes(budget, before);
    capture_restore(mode);
    REAL(cuCtxSetCurrent, current);
    return pid;
}

// The one PID that is new in the list, or 0.
static unsigned only_newcomer(const struct process_list *before, const struct process_list *after) {
    unsigned found = 0;
    for (unsigned i = 0; i < after->count; i++) {
        unsigned pid = after->entries[i].pid;
        if (pid == found || entry_of(before, pid))
            continue;
        if (found)
            return 0;
        found = pid;
    }
    return found;
}

static void search(struct budget *budget, const struct process_list *before, CUcontext context) {
    struct process_list after = list_processes(budget);
    unsigned own = (unsigned)getpid(), newcomer = only_newcomer(before, &after);
    uint64_t memory = memory_of(&after, own);
    if (newcomer == own && memory && memory != MEMORY_NOT_AVAILABLE)
        budget->listing.pid = own;
    else
        budget->listing.pid = search_in_context(budget, before, context);
    // Where NVML lists no memory, the PID still serves to tell the container's processes.
    if (entry_of(&after, own) && !entry_of(before, own))
        newcomer = own;
    if (budget->listing.pid || newcomer)
        pids_publish(budget, budget->listing.pid ? budget->listing.pid : newcomer);
    free(after.entries);
}

struct process_list listing_before_context(struct budget *budget) {
    return budget->listing.searched ? (struct process_list){0} : list_processes(budget);
}

uint64_t listing_after_context(struct budget *budget, struct process_list before, CUcontext context) {
    if (before.valid && context) {
        budget->listing.searched = true;
        search(budget, &before, context);
    }
    uint64_t held = memory_of(&before, budget->listing.pid);
    free(before.entries);
    return held;
}
