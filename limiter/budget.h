// The limit on one GPU: the sum of the shares that this process has there.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "account.h"
#include "driver_types.h"

struct budget {
    struct budget *next;
    char uuid[UUID_SIZE];
    unsigned index;
    uint64_t limit;
    // The percent of the GPU's time that is reserved, and whether that is a cap.
    unsigned cores;
    bool capped;
    // The account with the most cores, in which compute time is kept.
    struct account *lead;
    // This process's calls that are taking memory right now.
    _Atomic unsigned changes;
    unsigned count;
    struct account accounts[];
};

// Whether the limits are readable. On false the reason has been reported.
bool budget_limits_readable(void);

// These set *budget to NULL for a GPU with no limit.
bool budget_of_uuid(const char *uuid, unsigned index, struct budget **budget);
CUresult budget_of_device(CUdevice device, struct budget **budget);
CUresult budget_of_current_context(struct budget **budget);

// These charge all of bytes or none. The second reports a refusal.
bool budget_try_charge(struct budget *budget, uint64_t bytes);
bool budget_charge(struct budget *budget, uint64_t bytes);

// Charges what the driver has taken and won't give back, even past the limit.
void budget_force(struct budget *budget, uint64_t bytes);
void budget_refund(struct budget *budget, uint64_t bytes);

struct memory_view {
    uint64_t total, used, available;
};

// How a GPU with these real figures looks from inside the budget.
struct memory_view budget_view(struct budget *budget, uint64_t real_total, uint64_t real_available);
