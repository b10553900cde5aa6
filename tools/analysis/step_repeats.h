/* Counts, in a pass of its own, how often and how evenly each key of step_beats.h comes. */
#pragma once

#include "tools/analysis/step_beats.h"

enum {
    FEWEST_STEPS = 3
};

/* All the work with one key. Gaps are in positions, which a busy machine does not disturb as it does times. */
struct repeat {
    uint64_t key, count, order;
    uint64_t first, last, last_gap;
    uint64_t steady; /* the sum of the gaps that are like their neighbour */
    double squared_gaps;
    bool was_steady;
    uint64_t rests, last_rest; /* how many of its gaps hold a wait or a copy, and the number of the latest */
    enum likeness likeness;
    uint32_t site;
    const struct function *function;
    struct scope scope;
    const struct model_layer *compiled; /* the function that it is in, if that has no layers; or NULL */

    uint64_t stride; /* only each so many times that its key comes counts */
    bool is_layer;   /* see step_layers.h */
    uint64_t code;   /* the same for one line of a Python model, whoever calls it; or 0 */
};

struct repeats {
    VECTOR(struct repeat *) all;
    struct map by_key;
    uint64_t work; /* in positions, without that of building models */
    uint64_t backward_passes;
    uint64_t eager_work, eager_gaps; /* that has a line and no layer; and the gaps between marks that have any */
    uint64_t failed_at;              /* the position of the last call that failed */
};

/* With a --step-at, only what comes from its line counts. The process must be loaded, and have no reader open. */
void repeats_read(struct repeats *repeats, struct process *process);
void repeats_free(struct repeats *repeats);

/* The gap that a random piece of work lies in. */
static inline double usual_gap(const struct repeat *repeat) {
    return repeat->last > repeat->first ? repeat->squared_gaps / (double)(repeat->last - repeat->first) : 0;
}

static inline bool is_more_frequent(uint64_t count, uint64_t other) {
    return count * 4 > other * 5;
}

static inline bool are_as_frequent(const struct repeat *a, const struct repeat *b) {
    return !is_more_frequent(a->count, b->count) && !is_more_frequent(b->count, a->count);
}

static inline bool is_kernel(const struct repeat *repeat) {
    return repeat->likeness == SAME_CALL && !(repeat->function->traits & (TRAIT_COPY | TRAIT_MEMSET));
}
