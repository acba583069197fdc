// Charges the memory that the driver takes for contexts and code, whose size no
// call tells. It comes from NVML's figure for this process. Where there is none,
// it is the fall in the GPU's free memory, if that is small and nothing else was
// seen to move it.
#pragma once

#include "allocations.h"
#include "neighbours.h"
#include "size.h"

// The most that a fall in free memory may be taken for.
#define LARGEST_KERNEL (32 * MIB)
#define LARGEST_MODULE (256 * MIB)
#define LARGEST_CONTEXT (768 * MIB)

struct measurement {
    struct budget *budget;
    bool for_context, has_free, has_listed;
    int saved_errno;
    uint64_t most, started, free, listed;
    struct memory_survey survey;
};

// These go round a call that may load code in the current context. The
// second charges it until owner is unloaded. For a revocable call it returns false
// if that doesn't fit. Otherwise it charges even past the limit.
void overhead_before_code(struct measurement *measurement, uint64_t most);
bool overhead_after_code(struct measurement *measurement, const void *owner, bool revocable);

// These go round an unload, or the end of a context that was not kept. With no
// budget they take the current context's.
void overhead_before_release(struct measurement *measurement, struct budget *budget);
void overhead_after_release(struct measurement *measurement);

// Starts as zeroes but for budget, and serves all attempts.
struct context_creation {
    struct budget *budget;
    unsigned attempts;
    uint64_t deadline, least_fall;
    struct holder *reserved;
    struct process_list processes;
    struct measurement measurement;
};

// Unless the verdict is to keep the context, end it.
enum context_verdict { CONTEXT_KEEP, CONTEXT_REFUSE, CONTEXT_MAKE_AGAIN };

// These go round the making of a context. The first returns false if none fits.
// The second takes NULL if none was made.
bool overhead_before_context(struct context_creation *creation);
enum context_verdict overhead_after_context(struct context_creation *creation, CUcontext context);
