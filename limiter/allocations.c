#include "allocations.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "driver.h"
#include "mempools.h"
#include "pages.h"
#include "process_lock.h"

struct charge {
    struct amount amount;
    _Atomic unsigned holders;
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

uint64_t holder_bytes(const struct holder *holder) {
    return holder->charge ? holder->charge->amount.bytes : 0;
}

static void start_moving(struct holder *holder, enum direction direction, uint64_t bytes) {
    holder->direction = direction;
    holder->moving = bytes;
    if (bytes)
        usage_enter(holder->budget, direction, bytes);
}

static void stop_moving(struct holder *holder) {
    if (holder->moving)
        usage_leave(holder->budget, holder->direction, holder->moving);
    holder->moving = 0;
}

// A free gives nothing back to the GPU from a pool, nor from a page but with its
// last block, and then the whole page.
static void start_freeing(struct holder *holder) {
    start_moving(holder, FREEING, holder->page ? GPU_PAGE : holder_bytes(holder));
}

struct holder *holder_expect(struct budget *budget, uint64_t bytes) {
    struct holder *holder = calloc(1, sizeof *holder);
    if (holder) {
        holder->budget = budget;
        start_moving(holder, TAKING, bytes);
    }
    return holder;
}

// Gives a holder what has been counted for it.
static bool attach(struct holder *holder, struct amount amount) {
    holder->charge = malloc(sizeof *holder->charge);
    if (holder->charge)
        *holder->charge = (struct charge){amount, 1};
    else
        usage_remove(holder->budget, amount);
    return holder->charge;
}

struct holder *holder_charge(struct budget *budget, struct amount amount, uint64_t asked) {
    struct holder *holder = holder_expect(budget, amount.bytes);
    if (!holder)
        return NULL;
    bool fits = usage_add(budget, amount) || (mempools_trim(budget) && usage_add(budget, amount));
    if (!fits)
        budget_refuse(budget, asked);
    if (fits && attach(holder, amount))
        return holder;
    holder_settle(holder, true);
    return NULL;
}

struct holder *holder_force(struct budget *budget, struct amount amount) {
    struct holder *holder = holder_expect(budget, 0);
    if (!holder)
        return NULL;
    usage_force(budget, amount);
    attach(holder, amount);
    return holder;
}

bool holder_admit(struct holder *holder, CUdeviceptr address, uint64_t bytes, bool managed) {
    struct budget *budget = holder->budget;
    if (shares_a_page(bytes))
        holder->page = page_join(budget, address, managed);
    bool by_page = holder->page && holder->page->whole, own = false;
    bool *paid = by_page ? &holder->page->paid : &own;
    struct amount amount = by_page ? page_amount(holder->page) : pages_for(bytes, managed);
    if (usage_admit(budget, amount, paid) || (mempools_trim(budget) && usage_admit(budget, amount, paid)))
        return by_page || attach(holder, amount);
    budget_refuse(budget, bytes);
    return false;
}

void holder_file_in_context(struct holder *holder, enum holder_kind kind, uint64_t key) {
    if (!holder)
        return;
    holder->kind = kind;
    holder->key = key;
    REAL(cuCtxGetCurrent, &holder->context);
    holder_file(holder);
}

struct holder *holder_share(enum holder_kind kind, uint64_t key) {
    int saved_errno = process_lock();
    struct holder *original = *find(kind, key);
    struct holder *holder = original ? calloc(1, sizeof *holder) : NULL;
    if (holder) {
        holder->budget = original->budget;
        holder->charge = original->charge;
        holder->charge->holders++;
    }
    process_unlock(saved_errno);
    return holder;
}

void holder_file(struct holder *holder) {
    stop_moving(holder);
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
    if (holder)
        start_freeing(holder);
    return holder;
}

static struct holder *take_all(bool (*matches)(const struct holder *, const struct holder *),
                               const struct holder *pattern, struct holder *taken) {
    int saved_errno = process_lock();
    for (size_t i = 0; i < bucket_count(); i++) {
        for (struct holder **link = &buckets[i]; *link;) {
            if (matches(*link, pattern)) {
                push(&taken, pop(link));
                start_freeing(taken);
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

static void release(struct holder *holder) {
    if (holder->charge && --holder->charge->holders == 0) {
        usage_remove(holder->budget, holder->charge->amount);
        free(holder->charge);
    }
    if (holder->page)
        page_leave(holder->page);
    if (holder->pool)
        mempools_note_free(holder->pool);
    stop_moving(holder);
    free(holder);
}

// A guess that is refunded may have given nothing back, as when its page is still in use.
void holder_settle(struct holder *list, bool gone) {
    struct budget *guessed_in = NULL;
    while (list) {
        struct holder *holder = pop(&list);
        if (!gone) {
            holder_file(holder);
            continue;
        }
        if (holder->direction == FREEING && holder->charge && holder->charge->amount.guessed)
            guessed_in = holder->budget;
        release(holder);
    }
    if (guessed_in)
        usage_read_if_guessing(guessed_in);
}
