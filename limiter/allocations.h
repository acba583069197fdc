// Remembers what each pointer, handle and mapping of this process was charged,
// so that freeing it refunds the right amount to the right GPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "budget.h"

// Device memory that was paid for. It is refunded when its last holder goes.
struct charge;

enum holder_kind { HOLDER_POINTER, HOLDER_HANDLE, HOLDER_MAPPING, HOLDER_ARRAY, HOLDER_CODE };

struct holder {
    struct holder *next;
    enum holder_kind kind;
    uint64_t key;
    uint64_t length;   // of a mapping
    CUcontext context; // whose end frees it, or NULL
    struct budget *budget;
    // What it keeps alive. Each may be NULL.
    struct charge *charge;
    struct page *page;
    struct reserve *pool;
    // While it is not filed, the driver may be taking or freeing so many bytes.
    enum direction direction;
    uint64_t moving;
};

// These return a holder that is not yet filed, or NULL.

// Charges what the driver is about to take. A refusal is reported as one of asked bytes.
struct holder *holder_charge(struct budget *budget, struct amount amount, uint64_t asked);

// Charges what the driver has taken, even past the limit.
struct holder *holder_force(struct budget *budget, struct amount amount);

// Charges nothing yet, for a call that may take up to bytes.
struct holder *holder_expect(struct budget *budget, uint64_t bytes);

// Charges a holder from holder_expect for the allocation that the call has made.
// A refusal is reported.
bool holder_admit(struct holder *holder, CUdeviceptr address, uint64_t bytes, bool managed);

uint64_t holder_bytes(const struct holder *holder);

// Files a holder, if any, under a key and the current context.
void holder_file_in_context(struct holder *holder, enum holder_kind kind, uint64_t key);

// Returns one more holder, not yet filed, of what a filed one holds, or NULL.
struct holder *holder_share(enum holder_kind kind, uint64_t key);

void holder_file(struct holder *holder);

// Unfiles a holder. Do it before the driver frees the memory: afterwards,
// another thread may be given the same address.
struct holder *holder_take(enum holder_kind kind, uint64_t key);

// Unfiles the mappings in a range, as a list.
struct holder *holder_take_mappings(uint64_t start, uint64_t length);

// Unfiles what a context owns, as a list.
struct holder *holder_take_context(CUcontext context);

// Ends a list of unfiled holders if their memory is gone, else files them again.
void holder_settle(struct holder *list, bool gone);
