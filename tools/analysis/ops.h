/* The distinct operations of a run. A call that a library makes for an operation is part of it, not another one. */
#pragma once

#include "tools/analysis/costliest.h"
#include "tools/analysis/history.h"
#include "tools/analysis/lines.h"
#include "tools/analysis/searches.h"
#include "tools/base/distribution.h"
#include "tools/libraries/cards.h"
#include "tools/state/ranges.h"
#include "tools/trace/event.h"

struct op {
    struct op_shape shape;
    uint64_t shape_key; /* the same for another algorithm or function, and in another run */
    uint64_t key, function_key;
    char *function;
    uint64_t traits;   /* of the function */
    const char *range; /* NULL unless the run is read by range, and it ran in one */
    char *algorithm;   /* NULL when unknown */
    uint64_t algorithm_key;
    bool is_fallback;                              /* cuDNN's fallback heuristic chose the engine */
    int64_t workspace_required, workspace_offered; /* the largest; -1 when unknown */
    uint64_t calls, errors, captured;
    uint64_t first_id;
    uint64_t devices;         /* a bit for each of the first 64 */
    struct distribution host; /* of the calls that returned */
    uint64_t device_ns;       /* of the calls that were timed on the device; see op_device_ns */
    uint64_t timed_calls;
    enum activity_source device_source;
    struct site_totals sites;
    bool is_folded;        /* it stands for several shapes: see op_folding.h */
    struct search *search; /* for its shape, or NULL */
    struct op_field *most; /* NULL unless it merges many shapes. Until ops_sort, `shape` then has the least sizes */
};

struct ops {
    VECTOR(struct op *) all;
    struct map by_identity, by_algorithm;
    struct searches searches;
    uint64_t calls, host_ns, device_ns; /* of them all */
    size_t merged_rows;
    bool is_full;            /* the reader itself has had to merge some */
    const struct card *card; /* NULL unless they all ran on one known kind */
    bool has_cards;
};

/* Follows one process. */
struct op_tracker {
    struct ops *ops;
    const struct objects *objects;
    struct op_rule *rules; /* by function->index */
    struct map by_plan;
    struct op **by_kind; /* by kind->index, outside any range. NULL until it is known */
    struct map by_kind_and_range;
    struct search **searches; /* by kind->index, once one is known */
    struct whole_graphs {
        uint64_t launches, ns;
    } *graphs; /* by kind->index: those that have one time for all their kernels */
    struct costliest costliest;
    struct history spans;
    uint64_t last_gone_call; /* of an activity, which had been dropped */
    struct range_tracker *ranges;
};

void op_tracker_init(struct op_tracker *tracker, struct ops *ops, const struct objects *objects);
void op_tracker_begin_call(struct op_tracker *tracker, const struct call *call);
void op_tracker_end_call(struct op_tracker *tracker, const struct call *call);
void op_tracker_add_activity(struct op_tracker *tracker, const struct activity *activity);
void op_tracker_free(struct op_tracker *tracker);

/* The operation that a recent call is, or is nested in, or NULL. Activities name their call in this way. */
const struct op *op_tracker_find(const struct op_tracker *tracker, int64_t lane, uint64_t serial);

/* The kind of the operation that the calls of a kind are, or are nested in, or NULL. Accepts NULL. */
const struct kind *op_tracker_kind_around(const struct op_tracker *tracker, const struct kind *kind);

/* That kind's operation, or NULL. For work whose call is gone. */
struct op *op_tracker_find_by_kind(struct op_tracker *tracker, const struct kind *kind);

/* For so many runs of a piece, which may be NULL. One in a graph counts for the operation that was captured. */
void op_tracker_add_replays(struct op_tracker *tracker, const struct kind *piece, uint64_t count, uint64_t device_ns,
                            enum activity_source source);

/* Keeps the time of so many launches of a graph as a whole, until it is shared out after the last. */
void op_tracker_add_graphs(struct op_tracker *tracker, const struct activity *sum, uint64_t count);
void op_tracker_share_out(struct op_tracker *tracker);

/* Counts calls like this one, but for their time and their failures. */
void op_add_calls(struct op_tracker *tracker, struct op *op, const struct call *call, uint64_t count);

/* `site` is the trace's number for `stack`. */
void op_add_time(struct ops *ops, struct op *op, const struct stack *stack, uint32_t site, uint64_t device_ns,
                 enum activity_source source);

/* Accepts 0, for none. */
static inline void op_note_call(struct op *op, uint64_t id) {
    if (id && (!op->first_id || id < op->first_id))
        op->first_id = id;
}

/* -1 unless a call was timed on the device. */
static inline int64_t op_device_ns(const struct op *op) {
    return op->timed_calls ? (int64_t)(op->device_ns & INT64_MAX) : -1;
}

/* What the timed calls achieved, in 10^12 operations a second. Negative when unknown. */
static inline double op_tflops(const struct op *op) {
    return op->device_ns && op->shape.flops >= 0
               ? op->shape.flops * (double)op->timed_calls / (double)op->device_ns / 1e3
               : -1;
}

static inline int64_t op_host_ns(const struct op *op) {
    return op->host.count ? (int64_t)(op->host.total & INT64_MAX) : -1;
}

/* Of one call, or -1. */
static inline int64_t op_flops(const struct op *op) {
    return op->shape.flops >= 0 && op->shape.flops < 9e18 ? (int64_t)op->shape.flops : -1;
}

/* What it requires, or where that is unknown what it was offered, or -1. */
static inline int64_t op_workspace(const struct op *op) {
    return op->workspace_required >= 0 ? op->workspace_required : op->workspace_offered;
}

/* The operation that ran a search's candidate, or NULL. */
const struct op *ops_find_candidate(const struct ops *ops, const struct search *search,
                                    const struct candidate *candidate);

static inline void ops_note_card(struct ops *ops, const struct card *card) {
    ops->card = ops->has_cards && ops->card != card ? NULL : card;
    ops->has_cards = true;
}

/* All but the host's times and the sites. */
void op_add_figures(struct op *op, const struct op *part);

/* Adds those of one process, which was not read by range. `rows` gets the row that each went to, by its address. */
void ops_merge(struct ops *ops, struct ops *more, struct map *rows);

/* Costliest first, on the device where that is known. */
void ops_sort(struct ops *ops);
void ops_free(struct ops *ops);
