#include "overhead.h"

#include <errno.h>
#include <pthread.h>

#include "allocations.h"
#include "clock.h"
#include "driver.h"
#include "process_lock.h"
#include "size.h"

// The most that a disturbed measurement may charge.
#define DOUBTFUL_CONTEXT (768 * MIB)
#define DOUBTFUL_CODE (16 * MIB)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// A profiler's callback may load code inside a call that is being measured.
static __thread bool measuring __attribute__((tls_model("initial-exec")));

static void forget_in_child(void) {
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

RESET_ON_FORK(forget_in_child)

bool overhead_of_context(const struct budget *budget, uint64_t *bytes) {
    uint64_t stored = budget->lead->gpu->context_size;
    *bytes = stored - 1;
    return stored != 0;
}

void overhead_announce(struct budget *budget, bool changing) {
    // A forked child has left the budgets of its parent.
    struct slot *own = budget->lead->own;
    if (own && changing) {
        budget->changes++;
        own->changing_until = now_ns() + CHANGE_HORIZON;
    } else if (own && --budget->changes == 0) {
        own->changing_until = 0;
    }
}

static bool read_free(const struct measurement *measurement, uint64_t *bytes) {
    size_t available = 0, total;
    nvmlDevice_t device;
    nvmlMemory_t memory = {0};
    bool read;
    if (measurement->for_context) {
        read = REAL(nvmlDeviceGetHandleByUUID, measurement->budget->uuid, &device) == NVML_SUCCESS &&
               REAL(nvmlDeviceGetMemoryInfo, device, &memory) == NVML_SUCCESS;
    } else {
        CUstreamCaptureMode mode = capture_relax();
        read = REAL(cuMemGetInfo_v2, &available, &total) == CUDA_SUCCESS;
        capture_restore(mode);
    }
    *bytes = measurement->for_context ? memory.free : available;
    return read;
}

static struct survey survey_afresh(const struct budget *budget) {
    struct neighbours neighbours;
    neighbours_open(&neighbours, budget);
    struct survey survey = neighbours_survey(&neighbours);
    neighbours_close(&neighbours);
    survey.changing |= budget->changes > 1;
    return survey;
}

// The wait is bounded, since the other process may be stopped.
static void take_turn(struct measurement *measurement) {
    uint64_t deadline = now_ns() + (measurement->for_context ? 2 * SECOND : 100 * MS), known;
    for (;; sleep_for(200 * US + now_ns() % (2 * MS))) {
        overhead_announce(measurement->budget, true);
        measurement->before = survey_afresh(measurement->budget);
        if (!measurement->before.changing || now_ns() > deadline ||
            (measurement->for_context && overhead_of_context(measurement->budget, &known)))
            return;
        overhead_announce(measurement->budget, false);
    }
}

void overhead_begin(struct measurement *measurement, struct budget *budget, bool for_context) {
    measurement->for_context = for_context;
    if (!(measurement->budget = measuring ? NULL : budget))
        return;
    measuring = true;
    measurement->saved_errno = errno;
    pthread_mutex_lock(&mutex);
    measurement->readable = !for_context || (driver_load_nvml() && REAL(nvmlInit_v2) == NVML_SUCCESS);
    take_turn(measurement);
    if (measurement->readable && !read_free(measurement, &measurement->free_before))
        measurement->free_before = 0;
}

uint64_t overhead_read(struct measurement *measurement) {
    uint64_t free_after, known;
    if (!measurement->budget)
        return 0;
    if (measurement->for_context && overhead_of_context(measurement->budget, &known))
        return known;
    if (!measurement->readable || !measurement->free_before || !read_free(measurement, &free_after))
        return 0;
    struct survey before = measurement->before, after = survey_afresh(measurement->budget);
    uint64_t fall = saturating_subtract(measurement->free_before, free_after);
    if (before.changing || after.changing || before.changes != after.changes) {
        int64_t own = (int64_t)(measurement->free_before - free_after - (after.memory_used - before.memory_used));
        return smaller(own > 0 ? (uint64_t)own : 0, measurement->for_context ? DOUBTFUL_CONTEXT : DOUBTFUL_CODE);
    }
    if (measurement->for_context && fall)
        measurement->budget->lead->gpu->context_size = fall + 1;
    return fall;
}

void overhead_end(struct measurement *measurement) {
    if (!measurement->budget)
        return;
    overhead_announce(measurement->budget, false);
    if (measurement->for_context && measurement->readable)
        REAL(nvmlShutdown);
    pthread_mutex_unlock(&mutex);
    measuring = false;
    errno = measurement->saved_errno;
}

void overhead_before_code(struct code_measurement *code, uint64_t most) {
    struct budget *budget = NULL;
    (void)most;
    budget_of_current_context(&budget);
    overhead_begin(&code->measurement, budget, false);
}

bool overhead_after_code(struct code_measurement *code, const void *owner, bool revocable) {
    struct measurement *measurement = &code->measurement;
    uint64_t bytes = overhead_read(measurement);
    struct holder *holder = NULL;
    if (bytes && revocable) {
        holder = holder_charge(measurement->budget, bytes);
    } else if (bytes) {
        budget_force(measurement->budget, bytes);
        holder = holder_adopt(measurement->budget, bytes);
    }
    holder_file_in_context(holder, HOLDER_CODE, (uintptr_t)owner);
    overhead_end(measurement);
    return !bytes || holder;
}
