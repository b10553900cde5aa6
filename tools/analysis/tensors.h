/* What a framework's tensors held of one device, from the totals that the shim kept for the whole run. */
#pragma once

#include "tools/analysis/exception.h"
#include "tools/analysis/layer_costs.h"

/* After those of enum holder. */
enum {
    HOLDER_CACHED = TENSOR_HOLDERS, /* free inside the framework's pool */
    POOL_HOLDERS,
    HOLDER_PROCESS = POOL_HOLDERS, /* its other allocations */
    HOLDER_RANKS,                  /* the job's other processes */
    HOLDER_OTHERS,
    HOLDERS
};

/* What one holder has, or those of its tensors that one line made. */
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
    int64_t limit_bytes; /* of the pool, or -1 */
    struct tensor_refusal refusal;
    bool ended_in_refusal;                  /* the figures below are of that moment, and otherwise of the peak */
    struct held_tensors held[POOL_HOLDERS]; /* by holder */
    VECTOR(struct held_tensors) lines;      /* the largest first */
    VECTOR(struct held_tensors) layers;     /* the activations, with numbered layers as one; the largest first */
    struct held_tensors attention;          /* the activations that attention made itself */
    struct held_tensors results;            /* what evaluation made and still held, though no backward pass needs it */

    /* What each holder had at the highest point of each step of time. */
    int64_t start_ns, step_ns;
    size_t point_count;
    int64_t points[TENSOR_POINTS][TENSOR_HOLDERS];
};

struct devices;

/* Before the events, so that each device can tell what else it held at those moments. */
void tensors_mark_moments(struct devices *devices, const struct process *process);

/* Gives each device its `tensors`, where the trace has them, and each layer its peak. */
void tensors_read(struct devices *devices, struct layer_costs *layers, const struct process *process,
                  const struct uncaught *exception);
void tensors_free(struct tensors *tensors);

/* The most that they held in the step of time that this is in. Accepts NULL. */
int64_t tensors_most_near(const struct tensors *tensors, int64_t time_ns);

void held_add(struct held_tensors *sum, const struct held_tensors *part);
const char *holder_name(unsigned holder);
