/* Calls, failures and host time per function, over the processes of a run. What the size cap dropped is included. */
#pragma once

#include "tools/trace/call.h"
#include "tools/trace/process.h"

struct failure_total {
    int64_t status;
    char *status_name; /* NULL when unknown */
    uint64_t count;
    uint64_t first_id;
};

struct function_total {
    char *name;
    uint64_t key, traits;
    uint64_t calls, errors;
    uint64_t host_ns;                      /* with the calls nested in it */
    uint64_t outermost_ns;                 /* of the calls that the application itself made */
    VECTOR(struct failure_total) failures; /* by status */
};

struct totals {
    VECTOR(struct function_total *) functions;
    struct map by_name;
};

struct call_counts {
    uint64_t calls, errors;
    uint64_t host_ns; /* in outermost calls, all threads added up */
    uint64_t wait_ns; /* the part of it in calls that wait for a device, and in launches that block */
    uint64_t in_flight;
};

/* Counts the calls of one process. */
struct tally {
    struct function_total **by_function;
    struct call_counts counts;
};

void tally_init(struct tally *tally, struct totals *totals, const struct process *process);
void tally_add_failure(struct tally *tally, const struct call *call);

/* After the events. */
void tally_add_remainder(struct tally *tally, const struct process *process);
void tally_free(struct tally *tally);

static inline void tally_add_call(struct tally *tally, const struct call *call) {
    if (call->is_uncounted)
        return;
    struct function_total *total = tally->by_function[call->function->index];
    /* A converted trace has counted a resumed call among the dropped ones. */
    bool counts = !call->resumed || call->kind || call->function->counter >= 0;
    total->calls += counts;
    tally->counts.calls += counts;
    if (call->outcome != CALL_RETURNED) {
        tally->counts.in_flight += call->outcome == CALL_IN_FLIGHT;
        return;
    }
    uint64_t duration = (uint64_t)(call->end_ns - call->start_ns - call->upkeep_ns);
    total->host_ns += duration;
    if (!call->depth) {
        total->outermost_ns += duration;
        tally->counts.host_ns += duration;
        tally->counts.wait_ns += total->traits & TRAIT_WAIT ? duration : 0;
    }
    if (call->failed)
        tally_add_failure(tally, call);
}

void totals_merge(struct totals *totals, const struct totals *more);

/* Removes the functions that were never called, and sorts the others by host time. */
void totals_finish(struct totals *totals);
void totals_free(struct totals *totals);
