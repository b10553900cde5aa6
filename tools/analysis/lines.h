/* What each stack of a run cost. Views group the stacks by line or by function. */
#pragma once

#include "tools/analysis/layer_costs.h"
#include "tools/base/map.h"
#include "tools/symbols/sites.h"

struct cost {
    uint64_t launches;
    uint64_t pieces;                 /* of device work that were timed */
    uint64_t device_ns, backward_ns; /* the second is part of the first */
    uint64_t wait_ns;                /* in waits, copies and launches that block */
    uint64_t away_ns;                /* sampled, with no GPU call being made */
    uint64_t start_up_ns;            /* the part of that before the first step */
    uint64_t allocated_bytes, live_bytes;
    enum activity_source source;
};

struct stack_cost {
    const struct stack *stack; /* NULL for all that has none */
    struct cost cost;
};

struct lines {
    VECTOR(struct stack_cost *) all;
    struct map by_stack;
    struct layer_costs layers; /* the same work, by its sites' variants */
};

/* Adds the stack if it is new. */
struct cost *lines_cost(struct lines *lines, const struct stack *stack);
void lines_add_time(struct lines *lines, const struct stack *stack, uint32_t site, uint64_t pieces, uint64_t device_ns,
                    enum activity_source source);
void lines_merge(struct lines *lines, const struct lines *more);
void lines_free(struct lines *lines);

void cost_add(struct cost *sum, const struct cost *more);

/* The sites of one kernel or operation. All zeros is none. */
struct site_total {
    const struct site *site; /* NULL for all the sites that came after the first thousand */
    uint64_t count, device_ns;
    bool is_backward;
};

struct site_totals {
    struct site_total *items;
    size_t count, found;
    const struct model_layer *layer, *last_layer; /* the first stands for all that have one; NULL if none does */
};

/* `number` is the trace's, and says whether the work is backward. */
void site_totals_add(struct site_totals *totals, const struct stack *stack, uint32_t number, uint64_t count,
                     uint64_t device_ns);

/* Accepts NULL. */
void site_totals_add_layer(struct site_totals *totals, const struct model_layer *layer);

void site_totals_merge(struct site_totals *totals, const struct site_totals *more);

/* The costliest first. */
void site_totals_sort(struct site_totals *totals);
