#include "allocations.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "driver.h"
#include "overhead.h"
#include "process_lock.h"
#include "mempools.h"

struct charge {
    struct budget *budget;
    uint64_t bytes;
    _Atomic unsigned holders;
    // The driver has yet to take the memory.
    bool announced;
};

// A chained hash table that starts in static memory, so filing never fails.
enum { FIRST_BITS = 6 };
static struct holder *first_buckets[1 << FIRST_BITS];
static struct holder **buckets = first_buckets;
static unsigned bits = FIRST_BITS;
static size_t filed;

static size_t bucket_count(void) {
    return (size_t)1 << bits;
}

static struct holder **bucket_of(uint64_t key) {
    return &buckets[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits)];
}

static void push(struct holder **list, struct holder *holder) {
    holder->next = *list;
    *list = holder;
}

static struct holder *pop(struct holder **link) {
    struct holder *holder = *link;
    *link = holder->next;
    holder->next = NULL;
    return holder;
}

static void grow(void) {
    size_t old_count = bucket_count();
    struct holder **old = buckets, **grown = calloc(2 * old_count, sizeof *grown);
    if (!grown)
        return;
    buckets = grown;
    bits++;
    for (size_t i = 0; i < old_count; i++) {
        while (old[i]) {
            struct holder *holder = pop(&old[i]);
            push(bucket_of(holder->key), holder);
        }
    }
    if (old != first_buckets)
        free(old);
}

static struct holder **find(enum holder_kind kind, uint64_t key) {
    struct holder **link = bucket_of(key);
    while (*link && ((*link)->kind != kind || (*link)->key != key))
        link = &(*link)->next;
    return link;
}

struct holder *holder_adopt(struct budget *budget, uint64_t bytes) {
    struct holder *holder = calloc(1, sizeof *holder);
    struct charge *charge = malloc(sizeof *charge);
    if (!holder || !charge) {
        free(holder);
        free(charge);
        budget_refund(budget, bytes);
        return NULL;
    }
    *charge = (struct charge){budget, bytes, 1, false};
    holder->charge = charge;
    return holder;
}

struct holder *holder_charge(struct budget *budget, uint64_t bytes) {
    overhead_announce(budget, true);
    struct holder *holder = mempools_make_room(budget, bytes) ? holder_adopt(budget, bytes) : NULL;
    if (holder)
        holder->charge->announced = true;
    else
        overhead_announce(budget, false);
    return holder;
}

static void end_announcement(struct charge *charge) {
    if (charge->announced) {
        charge->announced = false;
        overhead_announce(charge->budget, false);
    }
}

CUresult holder_charge_current(uint64_t bytes, struct holder **holder) {
    struct budget *budget = NULL;
    *holder = NULL;
    CUresult result = budget_of_current_context(&budget);
    if (result != CUDA_SUCCESS || !budget || bytes == 0)
        return result;
    return (*holder = holder_charge(budget, bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void holder_file_in_context(struct holder *holder, enum holder_kind kind, uint64_t key) {
    if (!holder)
        return;
    holder->kind = kind;
    holder->key = key;
    REAL(cuCtxGetCurrent, &holder->context);
    holder_file(holder);
}

bool holder_charge_more(struct holder *holder, uint64_t bytes) {
    bool charged = budget_charge(holder->charge->budget, bytes);
    if (charged)
        holder->charge->bytes += bytes;
    return charged;
}

struct holder *holder_share(enum holder_kind kind, uint64_t key) {
    int saved_errno = process_lock();
    struct holder *original = *find(kind, key);
    struct holder *holder = original ? calloc(1, sizeof *holder) : NULL;
    if (holder) {
        holder->charge = original->charge;
        holder->charge->holders++;
    }
    process_unlock(saved_errno);
    return holder;
}

void holder_file(struct holder *holder) {
    end_announcement(holder->charge);
    int saved_errno = process_lock();
    if (++filed > bucket_count())
        grow();
    push(bucket_of(holder->key), holder);
    process_unlock(saved_errno);
}

struct holder *holder_take(enum holder_kind kind, uint64_t key) {
    int saved_errno = process_lock();
    struct holder **link = find(kind, key);
    struct holder *holder = *link ? pop(link) : NULL;
    filed -= holder != NULL;
    process_unlock(saved_errno);
    return holder;
}

static struct holder *take_all(bool (*matches)(const struct holder *, const struct holder *),
                               const struct holder *pattern, struct holder *taken) {
    int saved_errno = process_lock();
    for (size_t i = 0; i < bucket_count(); i++) {
        for (struct holder **link = &buckets[i]; *link;) {
            if (matches(*link, pattern)) {
                push(&taken, pop(link));
                filed--;
            } else {
                link = &(*link)->next;
            }
        }
    }
    process_unlock(saved_errno);
    return taken;
}

static bool mapped_within(const struct holder *holder, const struct holder *range) {
    return holder->kind == HOLDER_MAPPING && holder->key - range->key < range->length;
}

// Follows the mappings end to end, and searches only past one that was never
// charged: an import, or host memory.
struct holder *holder_take_mappings(uint64_t start, uint64_t length) {
    struct holder *taken = NULL;
    for (uint64_t offset = 0; offset < length; offset += taken->length) {
        struct holder *mapping = holder_take(HOLDER_MAPPING, start + offset);
        if (!mapping)
            return take_all(mapped_within, &(struct holder){.key = start, .length = length}, taken);
        push(&taken, mapping);
    }
    return taken;
}

static bool same_context(const struct holder *holder, const struct holder *pattern) {
    return holder->context == pattern->context;
}

struct holder *holder_take_context(CUcontext context) {
    return context ? take_all(same_context, &(struct holder){.context = context}, NULL) : NULL;
}

void holder_settle(struct holder *list, bool gone) {
    while (list) {
        struct holder *holder = pop(&list);
        if (!gone) {
            holder_file(holder);
            continue;
        }
        end_announcement(holder->charge);
        if (--holder->charge->holders == 0) {
            budget_refund(holder->charge->budget, holder->charge->bytes);
            free(holder->charge);
        }
        free(holder);
    }
}
