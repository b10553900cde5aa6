#include "tools/analysis/layer_costs.h"

#include "tools/analysis/timing.h"

enum {
    RECENT_BITS = 13
};

void layer_costs_begin_process(struct layer_costs *layers, const struct catalog *catalog) {
    free(layers->recent);
    layers->recent = allocate(sizeof *layers->recent << RECENT_BITS);
    layers->catalog = catalog;
}

struct layer_cost *layer_costs_get(struct layer_costs *layers, const struct model_layer *layer) {
    struct layer_cost *cost = map_get(&layers->by_layer, (uintptr_t)layer);
    if (cost)
        return cost;
    if (layer->parent)
        layer_costs_get(layers, layer->parent);
    map_put(&layers->by_layer, (uintptr_t)layer, *VECTOR_PUSH(layers->all) = cost = allocate(sizeof *cost));
    *cost = (struct layer_cost){layer, .peak_bytes = -1};
    return cost;
}

static const struct recent_variant *find(struct layer_costs *layers, uint32_t site) {
    struct recent_variant *recent = &layers->recent[site * 0x9e3779b1U >> (32 - RECENT_BITS)];
    if (recent->site != site || !recent->costs) {
        struct variant variant = sites_variant(layers->catalog, site);
        *recent =
            (struct recent_variant){site, variant.phase, variant.layer,
                                    variant.layer ? &layer_costs_get(layers, variant.layer)->costs : &layers->outside};
    }
    return recent;
}

const struct model_layer *layer_costs_add_launches(struct layer_costs *layers, uint32_t site, uint64_t count) {
    if (!layers->recent)
        return NULL;
    const struct recent_variant *variant = find(layers, site);
    variant->costs->launches += count;
    return variant->layer;
}

void layer_costs_add_time(struct layer_costs *layers, uint32_t site, uint64_t pieces, uint64_t device_ns,
                          enum activity_source source) {
    if (!layers->recent)
        return;
    const struct recent_variant *variant = find(layers, site);
    variant->costs->pieces += pieces;
    variant->costs->device_ns[variant->phase] += device_ns;
    variant->costs->source = source_of_sum(variant->costs->source, source);
}

void phase_costs_add(struct phase_costs *sum, const struct phase_costs *more) {
    for (enum phase phase = 0; phase < PHASES; phase++)
        sum->device_ns[phase] += more->device_ns[phase];
    sum->launches += more->launches;
    sum->pieces += more->pieces;
    sum->source = source_of_sum(sum->source, more->source);
}

uint64_t phase_costs_ns(const struct phase_costs *costs) {
    uint64_t ns = 0;
    for (enum phase phase = 0; phase < PHASES; phase++)
        ns += costs->device_ns[phase];
    return ns & INT64_MAX;
}

void layer_costs_merge(struct layer_costs *layers, const struct layer_costs *more) {
    phase_costs_add(&layers->outside, &more->outside);
    for (size_t i = 0; i < more->all.count; i++) {
        const struct layer_cost *part = more->all.items[i];
        struct layer_cost *cost = layer_costs_get(layers, part->layer);
        phase_costs_add(&cost->costs, &part->costs);
        cost->peak_bytes = part->peak_bytes > cost->peak_bytes ? part->peak_bytes : cost->peak_bytes;
    }
}

void layer_costs_finish(struct layer_costs *layers) {
    layers->total = layers->outside;
    for (size_t i = layers->all.count; i--;) {
        const struct layer_cost *cost = layers->all.items[i];
        phase_costs_add(cost->layer->parent ? &layer_costs_get(layers, cost->layer->parent)->costs : &layers->total,
                        &cost->costs);
    }
}

void layer_costs_free(struct layer_costs *layers) {
    map_free(&layers->by_layer, free);
    free(layers->all.items);
    free(layers->recent);
}
