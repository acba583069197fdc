// Makes NVML list only the container's own processes on a shared GPU, under the
// PIDs that they have inside it.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"
#include "pids.h"
#include "size.h"

// One of NVML's calls that fill an array with entries, each about one process.
struct query {
    enum driver_function function;
    nvmlReturn_t (*ask)(const struct query *query, unsigned *count, void *entries);
    nvmlDevice_t device;
    size_t size, pid_offset;
    // What the call gives when it has no entry.
    nvmlReturn_t when_empty;
    // The caller's other arguments.
    const void *arguments;
};

// The caller's array is sized for its own processes, so the whole list needs
// another. It has room to spare: some 535 drivers write longer entries.
static nvmlReturn_t ask_for_all(const struct query *query, unsigned *count, void **entries) {
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned room = 512; result == NVML_ERROR_INSUFFICIENT_SIZE && room <= MOST_LISTED; room *= 8) {
        free(*entries);
        *entries = calloc(2 * room, query->size);
        *count = room;
        result = *entries ? query->ask(query, count, *entries) : NVML_ERROR_MEMORY;
        *count = (unsigned)smaller(*count, room);
    }
    return result;
}

static nvmlReturn_t answer_in_share(const struct query *query, const struct budget *budget, unsigned *count, void *entries) {
    void *all = NULL;
    unsigned found = 0, room = entries ? *count : 0;
    nvmlReturn_t result = ask_for_all(query, &found, &all);
    *count = result == NVML_SUCCESS ? pids_filter(budget, all, found, query->size, query->pid_offset) : 0;
    if (result == NVML_SUCCESS && *count == 0)
        result = query->when_empty;
    else if (*count > room)
        result = NVML_ERROR_INSUFFICIENT_SIZE;
    else if (*count)
        memcpy(entries, all, *count * query->size);
    free(all);
    return result;
}

static nvmlReturn_t answer(const struct query *query, unsigned *count, void *entries) {
    struct budget *budget = NULL;
    int saved_errno = errno;
    nvmlReturn_t result = count ? budget_of_nvml_device(query->device, &budget) : NVML_SUCCESS;
    if (result == NVML_SUCCESS)
        result = budget ? answer_in_share(query, budget, count, entries) : query->ask(query, count, entries);
    errno = saved_errno;
    return result;
}

static nvmlReturn_t ask_plainly(const struct query *query, unsigned *count, void *entries) {
    nvmlReturn_t (*real)(nvmlDevice_t, unsigned *, void *) = driver_address(query->function);
    return real ? real(query->device, count, entries) : NVML_ERROR_FUNCTION_NOT_FOUND;
}

#define PROCESS_LIST(symbol, type)                                                                         \
    nvmlReturn_t symbol(nvmlDevice_t device, unsigned *count, type *entries) {                             \
        struct query query = {.function = FN_##symbol, .ask = ask_plainly, .device = device, .size = sizeof(type)}; \
        return answer(&query, count, entries);                                                             \
    }

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t)
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v2, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses, nvmlProcessInfo_v1_t)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses, nvmlProcessInfo_v1_t)
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v2, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, nvmlProcessInfo_v2_t)
PROCESS_LIST(nvmlDeviceGetAccountingPids, unsigned)

// Asked with no array, these give the count and succeed.
#define SESSION_LIST(symbol, type)                                                                          \
    nvmlReturn_t symbol(nvmlDevice_t device, unsigned *count, type *entries) {                              \
        struct query query = {FN_##symbol, ask_plainly, device, sizeof(type), offsetof(type, pid), NVML_SUCCESS, NULL}; \
        bool counting = count && *count == 0;                                                               \
        nvmlReturn_t result = answer(&query, count, entries);                                               \
        return counting && result == NVML_ERROR_INSUFFICIENT_SIZE ? NVML_SUCCESS : result;                  \
    }

SESSION_LIST(nvmlDeviceGetEncoderSessions, nvmlEncoderSessionInfo_t)
SESSION_LIST(nvmlDeviceGetFBCSessions, nvmlFBCSessionInfo_t)

static nvmlReturn_t ask_for_details(const struct query *query, unsigned *count, void *entries) {
    nvmlProcessDetailList_t list = *(const nvmlProcessDetailList_t *)query->arguments;
    list.numProcArrayEntries = *count;
    list.procArray = entries;
    nvmlReturn_t result = REAL(nvmlDeviceGetRunningProcessDetailList, query->device, &list);
    *count = list.numProcArrayEntries;
    return result;
}

// The entries of a later version could not be filtered.
static nvmlReturn_t refuse_if_shared(nvmlDevice_t device) {
    struct budget *budget = NULL;
    nvmlReturn_t result = budget_of_nvml_device(device, &budget);
    return budget ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH : result;
}

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t *list) {
    if (!list || list->version != FIRST_VERSION_OF(*list))
        return (list ? refuse_if_shared(device) : NVML_SUCCESS) ?: REAL(nvmlDeviceGetRunningProcessDetailList, device, list);
    struct query query = {.ask = ask_for_details, .device = device, .size = sizeof *list->procArray, .arguments = list};
    return answer(&query, &list->numProcArrayEntries, list->procArray);
}

static nvmlReturn_t ask_for_samples(const struct query *query, unsigned *count, void *entries) {
    return REAL(nvmlDeviceGetProcessUtilization, query->device, entries, count, *(const unsigned long long *)query->arguments);
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
                                             unsigned long long since) {
    struct query query = {
        .ask = ask_for_samples, .device = device, .size = sizeof *samples, .when_empty = NVML_ERROR_NOT_FOUND, .arguments = &since};
    return answer(&query, count, samples);
}

static nvmlReturn_t ask_for_utilization(const struct query *query, unsigned *count, void *entries) {
    nvmlProcessesUtilizationInfo_t info = *(const nvmlProcessesUtilizationInfo_t *)query->arguments;
    info.processSamplesCount = *count;
    info.procUtilArray = entries;
    nvmlReturn_t result = REAL(nvmlDeviceGetProcessesUtilizationInfo, query->device, &info);
    *count = info.processSamplesCount;
    return result;
}

nvmlReturn_t nvmlDeviceGetProcessesUtilizationInfo(nvmlDevice_t device, nvmlProcessesUtilizationInfo_t *info) {
    if (!info || info->version != FIRST_VERSION_OF(*info))
        return (info ? refuse_if_shared(device) : NVML_SUCCESS) ?: REAL(nvmlDeviceGetProcessesUtilizationInfo, device, info);
    struct query query = {
        .ask = ask_for_utilization,
        .device = device,
        .size = sizeof *info->procUtilArray,
        .pid_offset = offsetof(nvmlProcessUtilizationInfo_v1_t, pid),
        .when_empty = NVML_ERROR_NOT_FOUND,
        .arguments = info,
    };
    return answer(&query, &info->processSamplesCount, info->procUtilArray);
}

// Replaces the PID of one of the container's processes by the one it is accounted under.
static nvmlReturn_t find_accounted(nvmlDevice_t device, const struct budget *budget, unsigned *pid) {
    struct query query = {.function = FN_nvmlDeviceGetAccountingPids, .ask = ask_plainly, .device = device, .size = sizeof *pid};
    void *listed = NULL;
    unsigned count = 0;
    nvmlReturn_t result = ask_for_all(&query, &count, &listed);
    if (result == NVML_SUCCESS) {
        *pid = pids_listed_as(budget, listed, count, *pid);
        result = *pid ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
    }
    free(listed);
    return result;
}

nvmlReturn_t nvmlDeviceGetAccountingStats(nvmlDevice_t device, unsigned pid, nvmlAccountingStats_t *stats) {
    struct budget *budget = NULL;
    int saved_errno = errno;
    nvmlReturn_t result = budget_of_nvml_device(device, &budget);
    if (budget)
        result = find_accounted(device, budget, &pid);
    errno = saved_errno;
    return result ?: REAL(nvmlDeviceGetAccountingStats, device, pid, stats);
}
