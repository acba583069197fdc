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
    struct charge *charge;
};

// Charges bytes. Returns their first holder, not yet filed, or NULL if refused.
struct holder *holder_charge(struct budget *budget, uint64_t bytes);

// Returns the first holder, not yet filed, of bytes that are charged already.
struct holder *holder_adopt(struct budget *budget, uint64_t bytes);

// Charges the GPU of the current context. *holder stays NULL where it has no limit.
CUresult holder_charge_current(uint64_t bytes, struct holder **holder);

// Files a holder, if any, under a key and the current context.
void holder_file_in_context(struct holder *holder, enum holder_kind kind, uint64_t key);

// Adds to the charge of a holder that is not filed.
bool holder_charge_more(struct holder *holder, uint64_t bytes);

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
