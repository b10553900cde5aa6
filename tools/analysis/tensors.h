/* What a framework's tensors held of one device, from the totals that the shim kept for the whole run. */
#pragma once

#include "tools/analysis/exception.h"
#include "tools/analysis/layer_costs.h"

/* After those of enum holder. */
enum {
    HOLDER_CACHED = TENSOR_HOLDERS, /* free inside the framework's pool */
    HOLDERS
};

/* The tensors of one holder, or those of them that one line made. */
struct held_tensors {
    unsigned holder;
    int64_t bytes, count;            /* at the moment that `struct tensors` describes */
    int64_t live_bytes;              /* at the end */
    const struct stack *stack;       /* of the largest part, or NULL */
    const struct model_layer *layer; /* for a holder that of the largest part, and for a line what all share; or NULL */
    int64_t largest_part;
    int64_t rise_ns; /* when a part that has several tensors last held more than ever; or -1 */
};

struct tensor_refusal {
    uint64_t count;
    int64_t time_ns, bytes; /* of the last */
    int64_t live_bytes, pool_bytes;
    const struct stack *stack;
    struct variant variant;
};

struct tensors {
    int64_t peak_bytes, peak_ns, live_bytes;
    struct tensor_refusal refusal;
    bool ended_in_refusal;             /* the figures below are of that moment, and otherwise of the peak */
    struct held_tensors held[HOLDERS]; /* by holder */
    VECTOR(struct held_tensors) lines; /* the largest first */

    /* What each holder had at the highest point of each step of time. */
    int64_t start_ns, step_ns;
    size_t point_count;
    int64_t points[TENSOR_POINTS][TENSOR_HOLDERS];
};

struct devices;

/* Gives each device its `tensors`, where the trace has them, and each layer its peak. */
void tensors_read(struct devices *devices, struct layer_costs *layers, const struct process *process,
                  const struct exception *exception);
void tensors_free(struct tensors *tensors);

const char *holder_name(unsigned holder);
