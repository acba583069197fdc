// Measures the memory that the driver takes unasked, for contexts and code, as
// the fall in the GPU's free memory. No PID is needed. Tenants take turns at it,
// and what the others charged meanwhile is taken off.
#pragma once

#include "neighbours.h"
#include "size.h"

struct measurement {
    struct budget *budget;
    bool for_context, readable;
    int saved_errno;
    uint64_t free_before;
    struct survey before;
};

// These take a NULL budget. With for_context, no context need be current. Charge
// what was read before the end, or the next to measure would see it as a change.
void overhead_begin(struct measurement *measurement, struct budget *budget, bool for_context);
uint64_t overhead_read(struct measurement *measurement);
void overhead_end(struct measurement *measurement);

// The most that one measurement of code may charge.
#define LARGEST_KERNEL (32 * MIB)
#define LARGEST_MODULE (256 * MIB)

struct code_measurement {
    struct measurement measurement;
};

// These go round a call that may load code into the current context. The second
// charges it until owner is unloaded. If the call is revocable, it returns false
// when that doesn't fit, and otherwise charges even past the limit.
void overhead_before_code(struct code_measurement *measurement, uint64_t most);
bool overhead_after_code(struct code_measurement *measurement, const void *owner, bool revocable);

// The size of a context on this GPU, if a process of the share has measured one.
bool overhead_of_context(const struct budget *budget, uint64_t *bytes);

// Brackets the time from a charge until the driver has taken the memory, which a
// measurement would otherwise count as its own.
void overhead_announce(struct budget *budget, bool changing);
