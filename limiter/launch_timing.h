// Puts a pair of events round a launch, and reads them when it has ended. The
// threads that launch never wait for the one that reads.
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "busy_time.h"
#include "driver_types.h"
#include "estimates.h"

// The load of a queue that takes no more launches.
enum { FULL_QUEUE = 1 << 16 };

// What a launch was let in with.
struct admission {
    struct estimate *estimate;
    uint64_t tag;
    // Its part of a full queue, the GPU time that it should take, and how many
    // launches those two stand for.
    uint64_t load, expected;
    unsigned launches;
    // It goes on the reservation, which has paid an advance. Otherwise it is spare time.
    bool reserved;
    uint64_t advance;
};

struct timed_launch {
    struct timed_launch *next;
    struct admission admission;
    CUevent start, end;
    CUcontext context;
    uintptr_t stream;
    // On the host: before the start event, between that and the launch, after
    // the launch, and after the end event.
    uint64_t opened_at, recorded_at, launched_at, closed_at;
};

// The launches of one stream that have not ended, oldest first.
struct stream_queue {
    struct stream_queue *next;
    uintptr_t stream;
    struct timed_launch *first, *last;
    uint64_t load, expected, reserved;
    // When the first came to the front, and when it was seen to start, or 0.
    uint64_t front_at, started_at;
    // When the one before it ended, if the first was queued by then, or 0.
    uint64_t follows_at;
};

struct launch_timing {
    // Over all streams.
    _Atomic uint64_t load;
    // Handed from the threads that launch to the reader, and back. Newest first.
    struct timed_launch *_Atomic submitted, *_Atomic returned;
    pthread_mutex_t unused_mutex;
    struct timed_launch *unused;
    // One more than what an empty pair of events reads, once that is known, and the launches until then.
    _Atomic uint64_t event_time, uncalibrated;

    // The rest is the reader's.
    struct stream_queue *queues;
    bool any_started;
    // The calls that may be ending a context.
    unsigned pauses;
    bool launches_block;
    // The end event that was read last, and its time on the host's clock.
    CUevent anchor;
    CUcontext anchor_context;
    uint64_t anchor_at;
};

void timing_init(struct launch_timing *timing);

// Records the start event. Returns NULL if the launch can't be timed.
struct timed_launch *timing_open(struct launch_timing *timing, struct admission admission, CUstream stream, uint64_t now);

// Records the end event. launched says whether the launch succeeded.
void timing_close(struct launch_timing *timing, struct timed_launch *launch, CUstream stream, bool launched);

// One thread at a time may call the rest, in the relaxed capture mode.

struct reading {
    struct admission admission;
    // On the host's clock, with other processes' slices.
    struct span span;
    uint64_t opened_at;
    // The start event fired at once, so the span may include the wait for a slice.
    bool started_at_once;
    // The host was interrupted in the launch, so the GPU may have idled this long.
    uint64_t doubt;
};

typedef void settle_function(void *context, const struct reading *reading);

// Shows settle each launch that has ended, and brings the queues up to date.
void timing_collect(struct launch_timing *timing, settle_function *settle, void *context);

// The queue of a stream of this thread, or NULL if it is empty.
const struct stream_queue *timing_queue(const struct launch_timing *timing, CUstream stream);

// A context's events die with it. So these go round a call that may end one, and
// nothing is read in between.
void timing_pause(struct launch_timing *timing, CUcontext context);
void timing_resume(struct launch_timing *timing);

// Before resuming, if it has ended: settles its launches as having run until now.
void timing_forget_context(struct launch_timing *timing, CUcontext ended, settle_function *settle, void *context);
