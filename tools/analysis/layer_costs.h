/* What each layer and each phase of a run cost. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/symbols/layers.h"

struct phase_costs {
    uint64_t device_ns[PHASES];
    uint64_t launches, pieces;
    enum activity_source source;
};

struct layer_cost {
    const struct model_layer *layer;
    struct phase_costs costs; /* with its children's, once finished */
    int64_t peak_bytes;       /* the most that it held with its children, on one device of one process; or -1 */
};

struct layer_costs {
    VECTOR(struct layer_cost *) all; /* each after its parent */
    struct map by_layer;
    struct phase_costs outside, total; /* the second only once finished */

    /* Of the process that is being read. */
    const struct catalog *catalog;
    struct recent_variant {
        uint32_t site;
        enum phase phase;
        const struct model_layer *layer;
        struct phase_costs *costs; /* NULL if the place is free */
    } *recent;
};

void layer_costs_begin_process(struct layer_costs *layers, const struct catalog *catalog);

/* These two do nothing before that. The first returns the site's layer, or NULL. */
const struct model_layer *layer_costs_add_launches(struct layer_costs *layers, uint32_t site, uint64_t count);
void layer_costs_add_time(struct layer_costs *layers, uint32_t site, uint64_t pieces, uint64_t device_ns,
                          enum activity_source source);

/* Adds the layer and those around it if they are new. */
struct layer_cost *layer_costs_get(struct layer_costs *layers, const struct model_layer *layer);

void layer_costs_merge(struct layer_costs *layers, const struct layer_costs *more);
void layer_costs_finish(struct layer_costs *layers);
void layer_costs_free(struct layer_costs *layers);

void phase_costs_add(struct phase_costs *sum, const struct phase_costs *more);
uint64_t phase_costs_ns(const struct phase_costs *costs);
