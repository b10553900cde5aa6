/* The device work that no successful wait has vouched for yet, by kernel and line. */
#pragma once

#include "tools/diagnose/forecast.h"
#include "tools/diagnose/inquiry.h"

enum {
    PENDING_RECENT = 4096
};

/* All launches of one kernel from one line into one stream. */
struct launches {
    const struct function *function;
    int64_t kernel;
    uint32_t site;
    struct place place;
    uint64_t graph; /* the number of the capture that they went into, or that they launch; else 0 */
    bool is_captured;
    bool is_listed;  /* in `pending` */
    bool ran_before; /* one of them has been vouched for */
    uint64_t count;  /* since then */
    uint64_t first_id, last_serial;
    int64_t first_ns, last_ns;
    struct interval capture;        /* in which they went into a graph */
    double threads, proven_threads; /* in the largest launch, and in the largest that has been vouched for */
    uint32_t last_lane;
    int64_t misfit_ns;           /* see pending_weigh_by_time */
    int64_t kernels, unreported; /* inside the last one, and those whose end device timing has not told */
};

struct pending {
    VECTOR(struct launches *) listed, captured;
    struct map by_key;
    struct launches *recent[PENDING_RECENT]; /* by a call's lane and serial */
    struct map graphs;                       /* the number of a capture, by its graph and by each instance */
    struct forecast forecast;
    uint64_t captures;
    bool is_partial; /* there were too many kinds to keep */
    bool has_vouched;
};

void pending_add_call(struct pending *pending, const struct objects *objects, const struct call *call);
void pending_add_activity(struct pending *pending, const struct activity *activity);

/* Leaves only this call's work. */
void pending_narrow(struct pending *pending, const struct objects *objects, const struct call *call);

/* Sets each `misfit_ns` by the wait that reported a fault, or to INT64_MAX where the times say nothing. */
void pending_weigh_by_time(struct pending *pending, struct interval wait);

/* Lists the captured kernels in place of the launches of their graphs. */
void pending_open_graphs(struct pending *pending);

void pending_free(struct pending *pending);
