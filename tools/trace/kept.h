/*
 * How much of each total the events account for. The table and the counters cover the whole run, so what they have
 * beyond this is what the size cap dropped, or what was only counted.
 */
#pragma once

#include "tools/trace/event.h"
#include "tools/trace/process.h"

struct kept_kind {
    uint64_t calls, ns;               /* for a piece or a sample, how many there were and how long they took */
    uint64_t estimates, estimated_ns; /* the untimed calls */
    uint64_t timed_calls, last_timed_call;
};

struct kept_counter {
    uint64_t calls, ns, outermost_ns;
};

struct kept {
    struct kept_kind *kinds; /* by kind->index */
    struct kept_counter counters[LANE_COUNTERS];
    struct map failures; /* a uint64_t for each kind, function and status */
};

struct kept *kept_new(const struct process *process);
void kept_free(struct kept *kept); /* accepts NULL */

void kept_add_failure(struct kept *kept, const struct call *call);
void kept_add_activity(struct kept *kept, const struct activity *activity);

static inline void kept_add_estimate(struct kept *kept, const struct kind *kind, int64_t ns) {
    kept->kinds[kind->index].estimates++;
    kept->kinds[kind->index].estimated_ns += (uint64_t)ns;
}

static inline void kept_add_call(struct kept *kept, const struct call *call) {
    uint64_t ns = call->outcome == CALL_RETURNED ? (uint64_t)(call->end_ns - call->start_ns - call->upkeep_ns) : 0;
    if (call->is_uncounted || (!call->kind && call->function->counter < 0))
        return;
    if (call->kind) {
        struct kept_kind *kind = &kept->kinds[call->kind->index];
        kind->calls++;
        kind->ns += ns;
    } else {
        struct kept_counter *counter = &kept->counters[call->function->counter];
        counter->calls++;
        counter->ns += ns;
        counter->outermost_ns += call->depth ? 0 : ns;
    }
    if (call->failed)
        kept_add_failure(kept, call);
}

/* After the last event: gives each row of failures its share of those that were kept. */
void kept_finish(struct kept *kept, const struct process *process);
