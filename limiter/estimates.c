#include "estimates.h"

#include "size.h"

// A mean covers about this much work, so that rare long launches count in it.
#define MEAN_SPAN (100 * MS)
#define PEAK_HALF_LIFE (10 * SECOND)
#define ALONE_LIFE (2 * SECOND)
enum { LEAST_SAMPLES = 3 };

struct estimate *estimate_of(struct estimates *estimates, uint64_t tag) {
    enum { WAYS = 4 };
    struct estimate *set = &estimates->entries[(tag >> (64 - ESTIMATE_BITS)) / WAYS * WAYS];
    struct estimate *victim = &set[(tag >> 32) % WAYS];
    for (struct estimate *entry = set; entry < set + WAYS; entry++) {
        if (PEEK(entry->tag) == tag)
            return entry;
        if (!PEEK(entry->tag))
            victim = entry;
    }
    victim->mean = victim->mean_charge = victim->shortest = victim->peak = victim->count = 0;
    victim->tag = tag;
    return victim;
}

static void add_to_mean(struct mean *mean, uint64_t taken) {
    if (mean->sum > MEAN_SPAN && mean->count % 2 == 0) {
        mean->sum /= 2;
        mean->count /= 2;
    }
    mean->sum += taken;
    mean->count++;
}

void estimate_learn(struct estimate *estimate, uint64_t tag, uint64_t taken, uint64_t charge, uint64_t now) {
    if (PEEK(estimate->tag) != tag)
        return;
    if (estimate->learned_tag != tag) {
        estimate->learned_tag = tag;
        estimate->all = estimate->charges = estimate->alone = (struct mean){0};
    }
    add_to_mean(&estimate->all, taken);
    POKE(estimate->mean, estimate->all.sum / estimate->all.count);
    add_to_mean(&estimate->charges, charge);
    POKE(estimate->mean_charge, estimate->charges.sum / estimate->charges.count);
    uint64_t shortest = PEEK(estimate->shortest);
    POKE(estimate->shortest, PEEK(estimate->count) ? smaller(taken, shortest + shortest / 256 + 1) : taken);
    POKE(estimate->count, PEEK(estimate->count) + 1);
    uint64_t peak = PEEK(estimate->peak);
    if (taken >= peak || now > estimate->peak_at + PEAK_HALF_LIFE) {
        POKE(estimate->peak, larger(taken, peak / 2));
        estimate->peak_at = now;
    }
}

void estimates_offer_alone(struct estimates *estimates, struct alone_sample sample) {
    if (estimates->offered_end - estimates->offered_begin < ALONE_SAMPLES)
        estimates->offered[estimates->offered_end++ % ALONE_SAMPLES] = sample;
}

void estimates_learn_alone(struct estimates *estimates, uint64_t from, uint64_t to, uint64_t now) {
    for (; estimates->offered_begin != estimates->offered_end; estimates->offered_begin++) {
        const struct alone_sample *sample = &estimates->offered[estimates->offered_begin % ALONE_SAMPLES];
        struct estimate *estimate = sample->estimate;
        if (sample->start < from || estimate->learned_tag != sample->tag)
            continue;
        if (sample->start > to)
            return;
        if (now > estimate->alone_at + ALONE_LIFE || !estimate->alone.count) {
            estimate->alone = (struct mean){0};
            estimate->longest_alone = 0;
        }
        add_to_mean(&estimate->alone, sample->taken);
        estimate->longest_alone = larger(estimate->longest_alone, sample->taken);
        estimate->alone_at = now;
    }
}

bool estimate_alone(const struct estimate *estimate, uint64_t tag, uint64_t now, struct usual *usual) {
    bool seen = estimate->learned_tag == tag && estimate->alone.count >= LEAST_SAMPLES && now < estimate->alone_at + ALONE_LIFE;
    if (seen)
        *usual = (struct usual){estimate->alone.sum / estimate->alone.count, estimate->longest_alone};
    return seen;
}
