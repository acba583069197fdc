#include "overhead.h"

#include <errno.h>

#include "clock.h"
#include "driver.h"
#include "mempools.h"
#include "process_lock.h"

static bool read_free(const struct measurement *measurement, uint64_t *bytes) {
    if (measurement->for_context)
        return listing_free_memory(measurement->budget, bytes);
    size_t available = 0, total;
    CUstreamCaptureMode mode = capture_relax();
    CUresult result = REAL(cuMemGetInfo_v2, &available, &total);
    capture_restore(mode);
    *bytes = available;
    return result == CUDA_SUCCESS;
}

static struct memory_survey survey_afresh(const struct budget *budget) {
    struct neighbours neighbours;
    neighbours_open(&neighbours, budget);
    struct memory_survey survey = neighbours_survey_memory(&neighbours);
    neighbours_close(&neighbours);
    survey.changing |= budget->usage.taking > 1 || budget->usage.freeing;
    return survey;
}

// Until the deadline, this steps back for others that are taking memory.
static struct memory_survey announce(struct budget *budget, uint64_t deadline) {
    for (;; sleep_for(200 * US + now_ns() % (2 * MS))) {
        usage_enter(budget, TAKING, 0);
        struct memory_survey survey = survey_afresh(budget);
        if (!survey.changing || now_ns() >= deadline)
            return survey;
        usage_leave(budget, TAKING, 0);
    }
}

// A reading can't tell code from managed pages, so beside those NVML's figure is
// also taken before the call.
static void begin(struct measurement *measurement, uint64_t wait_until) {
    struct budget *budget = measurement->budget;
    if (listing_shows_memory(budget)) {
        usage_enter(budget, TAKING, 0);
        if (measurement->for_context || usage_has_managed(budget))
            measurement->has_listed = listing_own_memory(budget, &measurement->listed);
    } else {
        measurement->survey = announce(budget, wait_until);
    }
    measurement->has_free = read_free(measurement, &measurement->free);
    measurement->started = now_ns();
}

static void end(struct measurement *measurement) {
    usage_leave(measurement->budget, TAKING, 0);
    errno = measurement->saved_errno;
}

static bool listed_rise(const struct measurement *measurement, int64_t *rise) {
    uint64_t listed;
    if (!measurement->has_listed || !listing_own_memory(measurement->budget, &listed))
        return false;
    *rise = (int64_t)(listed - measurement->listed);
    return true;
}

// Sets *fall to how far free memory fell, beyond what was charged meanwhile.
// Returns whether the call alone can have caused that. Memory that moves with no
// call tends to go on moving, so it is watched a little longer.
static bool read_fall(const struct measurement *measurement, uint64_t *fall) {
    uint64_t free_after, free_later;
    *fall = 0;
    if (!measurement->has_free || !read_free(measurement, &free_after))
        return true;
    struct memory_survey before = measurement->survey, after = survey_afresh(measurement->budget);
    int64_t own = (int64_t)(measurement->free - free_after - (after.memory_used - before.memory_used));
    *fall = own > 0 ? (uint64_t)own : 0;
    if (before.changing || after.changing || before.changes != after.changes || own < 0 || *fall > measurement->most)
        return false;
    if (*fall == 0)
        return true;
    sleep_for(smaller(now_ns() - measurement->started, 20 * MS));
    return read_free(measurement, &free_later) && free_later == free_after;
}

// Charges what NVML lists now, if need be after giving back idle pool memory.
static bool verify(struct budget *budget) {
    uint64_t refused = usage_verify(budget);
    if (refused && mempools_trim(budget))
        refused = usage_verify(budget);
    if (refused)
        budget_refuse(budget, refused);
    return !refused;
}

void overhead_before_code(struct measurement *measurement, uint64_t most) {
    *measurement = (struct measurement){.most = most, .saved_errno = errno};
    // With no current context nothing is loaded yet.
    budget_of_current_context(&measurement->budget);
    if (measurement->budget)
        begin(measurement, 0);
}

// Most first lookups take nothing, which free memory shows more cheaply than NVML.
static bool charge_listed_code(const struct measurement *measurement, bool revocable) {
    uint64_t free_after;
    int64_t rise;
    if (!revocable && measurement->has_free && read_free(measurement, &free_after) && free_after == measurement->free)
        return true;
    if (listed_rise(measurement, &rise))
        usage_expect(measurement->budget, rise);
    if (revocable)
        return verify(measurement->budget);
    usage_read(measurement->budget);
    return true;
}

static bool charge_fall_for_code(const struct measurement *measurement, const void *owner, bool revocable) {
    uint64_t fall;
    if (!read_fall(measurement, &fall) || !fall)
        return true;
    struct amount amount = {.bytes = fall};
    struct holder *holder = revocable ? holder_charge(measurement->budget, amount, fall) : holder_force(measurement->budget, amount);
    holder_file_in_context(holder, HOLDER_CODE, (uintptr_t)owner);
    return holder;
}

bool overhead_after_code(struct measurement *measurement, const void *owner, bool revocable) {
    if (!measurement->budget)
        return true;
    bool fits = listing_shows_memory(measurement->budget) ? charge_listed_code(measurement, revocable)
                                                          : charge_fall_for_code(measurement, owner, revocable);
    end(measurement);
    return fits;
}

// The figure before is wanted only beside managed memory, as in begin.
void overhead_before_release(struct measurement *measurement, struct budget *budget) {
    *measurement = (struct measurement){.budget = budget};
    if (!budget)
        budget_of_current_context(&measurement->budget);
    if (measurement->budget && listing_shows_memory(measurement->budget) && usage_has_managed(measurement->budget))
        measurement->has_listed = listing_own_memory(measurement->budget, &measurement->listed);
}

void overhead_after_release(struct measurement *measurement) {
    int64_t rise;
    if (listed_rise(measurement, &rise) && rise < 0)
        usage_expect(measurement->budget, rise);
    usage_read_all();
}

// The size that NVML last showed for a context of this share. A share that holds
// nothing may always try, so a wrong size can't lock it out.
static uint64_t expected_context(struct budget *budget) {
    uint64_t bytes = budget->lead->gpu->listed_context_size;
    int saved_errno = process_lock();
    budget_sweep(budget);
    bool idle = budget_used(budget) == 0;
    process_unlock(saved_errno);
    return bytes > LARGEST_CONTEXT || (idle && bytes > budget->limit) ? 0 : bytes;
}

bool overhead_before_context(struct context_creation *creation) {
    struct budget *budget = creation->budget;
    creation->measurement = (struct measurement){.budget = budget, .for_context = true, .most = LARGEST_CONTEXT, .saved_errno = errno};
    uint64_t expected = expected_context(budget);
    creation->reserved = expected ? holder_charge(budget, (struct amount){.bytes = expected}, expected) : NULL;
    if (expected && !creation->reserved) {
        errno = creation->measurement.saved_errno;
        return false;
    }
    creation->processes = listing_before_context(budget);
    begin(&creation->measurement, creation->deadline);
    return true;
}

// Older releases of the library charge context_size unseen, so it is repaired.
static enum context_verdict charge_listed_context(struct context_creation *creation, uint64_t reserved) {
    struct budget *budget = creation->budget;
    struct measurement *measurement = &creation->measurement;
    int64_t rise;
    if (listed_rise(measurement, &rise) && rise >= 0) {
        if (usage_has_managed(budget))
            usage_expect(budget, rise - (int64_t)reserved);
        if ((uint64_t)rise <= LARGEST_CONTEXT)
            budget->lead->gpu->listed_context_size = (uint64_t)rise;
        budget->lead->gpu->context_size = rise && (uint64_t)rise <= LARGEST_CONTEXT ? (uint64_t)rise + 1 : 0;
    }
    return verify(budget) ? CONTEXT_KEEP : CONTEXT_REFUSE;
}

// A doubtful fall is measured again, in turn with the neighbours, one of which
// may be stopped. If all are doubtful the least counts. None is stored.
static enum context_verdict charge_fall_for_context(struct context_creation *creation) {
    enum { ATTEMPTS = 4 };
    struct budget *budget = creation->budget;
    uint64_t fall;
    if (budget->lead->gpu->context_size > LARGEST_CONTEXT)
        budget->lead->gpu->context_size = 0;
    if (creation->reserved)
        return CONTEXT_KEEP;
    if (!read_fall(&creation->measurement, &fall)) {
        if (fall && (!creation->least_fall || fall < creation->least_fall))
            creation->least_fall = fall;
        if (creation->attempts++ == 0)
            creation->deadline = now_ns() + 2 * SECOND;
        if (creation->attempts < ATTEMPTS && now_ns() < creation->deadline)
            return CONTEXT_MAKE_AGAIN;
        fall = smaller(creation->least_fall, LARGEST_CONTEXT);
    }
    creation->reserved = fall ? holder_charge(budget, (struct amount){.bytes = fall}, fall) : NULL;
    return creation->reserved || !fall ? CONTEXT_KEEP : CONTEXT_REFUSE;
}

enum context_verdict overhead_after_context(struct context_creation *creation, CUcontext context) {
    struct budget *budget = creation->budget;
    enum context_verdict verdict = CONTEXT_KEEP;
    bool first = !listing_shows_memory(budget);
    uint64_t listed_before = listing_after_context(budget, creation->processes, context);
    if (first) {
        creation->measurement.has_listed = true;
        creation->measurement.listed = listed_before;
    }
    if (context && listing_shows_memory(budget))
        verdict = charge_listed_context(creation, creation->reserved ? holder_bytes(creation->reserved) : 0);
    else if (context)
        verdict = charge_fall_for_context(creation);
    if (creation->reserved) {
        creation->reserved->kind = HOLDER_CODE;
        creation->reserved->key = (uintptr_t)context;
        creation->reserved->context = context;
    }
    holder_settle(creation->reserved, !context || verdict != CONTEXT_KEEP);
    end(&creation->measurement);
    return verdict;
}
