#include "charging.h"

#include "bucket.h"

// After a pause a process gets a whole slice, and the last one of its work is cut
// short. Dividing the time is right on average if about half a slice is left out.
#define OWN_SLICE MS

// The error of a launch's place on the host's clock.
#define CLOCK_ERROR (10 * US)

// Takes the other processes' slices out of a launch's time. after_pause says that
// this process had no work when the launch was made.
static uint64_t own_part(struct meter *meter, const struct reading *reading, uint64_t time, bool after_pause) {
    struct contention *contention = &meter->contention;
    const struct division *division = contention_for_launch(contention);
    bool may_have_waited = after_pause && reading->started_at_once;
    uint64_t shared = saturating_subtract(time, may_have_waited ? 0 : meter->own_slice_left);
    // They took nothing after their work had ended. But light work comes in lumps, and only its mean is right.
    uint64_t overlap = smaller(saturating_subtract(contention->active_until, reading->span.start), shared);
    uint64_t backlogged = smaller(part_of(shared, division->backlogged, division->time), part_of(overlap, contention->rivals, contention->rivals + 1));
    uint64_t part = time - backlogged - part_of(shared, division->light, division->time);

    struct usual usual;
    if (!after_pause || part > SLICE || !estimate_alone(reading->admission.estimate, reading->admission.tag, reading->span.end, &usual))
        return part;
    // Beside neighbours with little work, the wait was too short to hide much.
    bool crowded = may_have_waited && division->light + division->backlogged > division->time / 3;
    return clamp(crowded ? usual.mean : clamp(part, usual.mean, usual.longest), time - overlap, time);
}

// While this process was not known to be backlogged, the others counted on it to publish its work.
static void count_light_work(struct meter *meter, struct span span, uint64_t charge) {
    if (meter->backlogged_since && meter->backlogged_since < span.end)
        charge = part_of(charge, saturating_subtract(meter->backlogged_since, span.start + MS), span.end - span.start);
    meter->light_work += charge;
}

static void settle(void *context, const struct reading *reading) {
    struct meter *meter = context;
    const struct admission *admission = &reading->admission;
    struct span span = reading->span;
    // If the host was interrupted, the launch is taken to be as usual as its timing allows.
    uint64_t elapsed = span.end - span.start;
    uint64_t time = clamp(PEEK(admission->estimate->mean), saturating_subtract(elapsed, reading->doubt), elapsed);
    if (meter->contention.active_until <= span.start && !reading->doubt && time <= SLICE)
        estimates_offer_alone(&meter->estimates, (struct alone_sample){admission->estimate, admission->tag, span.start, time});

    bool after_pause = reading->opened_at + CLOCK_ERROR > meter->ended_at;
    if (after_pause)
        meter->own_slice_left = OWN_SLICE;
    uint64_t own = own_part(meter, reading, time, after_pause);
    meter->own_slice_left = saturating_subtract(meter->own_slice_left, own);

    uint64_t charge = part_of(own, busy_time_add(&meter->busy, span), elapsed);
    estimate_learn(admission->estimate, admission->tag, own, charge, span.end);
    if (admission->reserved)
        bucket_correct(meter, admission->advance, charge);
    else if (meter->budget->cores && meter->mode == SAMPLED)
        bucket_spend_credit(meter, charge * admission->launches, span.end);
    count_light_work(meter, span, charge);
    meter->ended += admission->launches;
    meter->ended_at = larger(meter->ended_at, span.end);
}

void charging_settle(struct meter *meter) {
    timing_collect(&meter->timing, settle, meter);
}

void charging_settle_context(struct meter *meter, CUcontext context) {
    timing_forget_context(&meter->timing, context, settle, meter);
}

// What the others do now may have begun after a launch ended. So the last interval
// counts towards that launch only if it is too long to leave out.
void charging_update(struct meter *meter, const struct activity *others, uint64_t interval, uint64_t now) {
    struct contention *contention = &meter->contention;
    contention->active_until = others->active_until;
    if (others->active)
        contention->rivals = others->active;
    if (interval > SLICE)
        contention_add(contention, others, interval, meter->timing.load);
    charging_settle(meter);
    if (interval <= SLICE)
        contention_add(contention, others, interval, meter->timing.load);
    contention->running = meter->timing.load || meter->ended_at + interval > now;
    estimates_learn_alone(&meter->estimates, others->active_until, now - SLICE, now);
}
