/*
 * Joins the launches of one process with the times that the device reports later. A launch counts when its call is
 * seen. One with no such call, such as a node of a graph, counts when its time arrives, or else by its kind's makeup.
 */
#pragma once

#include "tools/analysis/kernels.h"

/* What is known about an activity besides its own fields. */
struct attribution {
    const struct kernel *kernel; /* NULL for any other kind of work */
    struct geometry geometry;
    struct launcher launcher;
    uint64_t call_id; /* of the call that submitted it, or 0. The rest holds only with one */
    int64_t call_start_ns;
    uint32_t tid;
};

/* As well as that is known. */
static inline int64_t activity_submitted_ns(const struct trace_event *event, const struct attribution *attribution) {
    return attribution->call_id        ? attribution->call_start_ns
           : event->activity.has_start ? event->activity.start_ns
                                       : event->time_ns;
}

static inline bool activity_is_collective(const struct activity *activity, const struct attribution *attribution) {
    return (activity->function && activity->function->traits & (TRAIT_COLLECTIVE | TRAIT_ENDS_GROUP)) ||
           (attribution->launcher.op && attribution->launcher.op->traits & TRAIT_COLLECTIVE) ||
           (attribution->kernel && attribution->kernel->is_collective);
}

struct kernel_tracker {
    struct kernels *kernels;
    struct op_tracker *ops;
    struct history submissions;
    struct map by_id;            /* the catalog's kernels */
    const char **function_names; /* by function->index */
    struct recent_kernel {
        uint64_t id_plus_one;
        struct known_kernel *known;
    } recent[256]; /* of those that have a name, outside any range */
    struct launch_run *runs;
    size_t run_count; /* a power of two */
    struct costliest costliest;
    struct map gathered;
    VECTOR(struct gathered *) gathered_in_order;
    struct attribution latest; /* of the last activity */
};

void kernel_tracker_init(struct kernel_tracker *tracker, struct kernels *kernels, struct op_tracker *ops);

/* For a call with one of TRAITS_DEVICE_WORK, after op_tracker_begin_call. */
void kernel_tracker_begin_call(struct kernel_tracker *tracker, const struct call *call, int device);
void kernel_tracker_add_activity(struct kernel_tracker *tracker, const struct activity *activity);

/* For work whose events are gone: launches of a kind, and times like that of an activity, whose duration is their sum.
 */
void kernel_tracker_add_launches(struct kernel_tracker *tracker, const struct kind *kind, uint64_t count);
void kernel_tracker_add_times(struct kernel_tracker *tracker, const struct activity *sum, uint64_t count,
                              uint64_t longest_ns);

void kernel_tracker_count_makeup(struct kernel_tracker *tracker, const struct kind *kind, uint64_t calls);

/* After the last of all those: gives the kernels of calls that have a makeup their launches and their times. */
void kernel_tracker_share_out(struct kernel_tracker *tracker);

/* Counts the launches that never got a name, and frees the tracker. */
void kernel_tracker_finish(struct kernel_tracker *tracker);

/* The launches of a piece that is a KIND_SUMMARY. */
void kernel_tracker_add_summary(struct kernel_tracker *tracker, const struct activity *sum, uint64_t launches,
                                uint64_t captured);
