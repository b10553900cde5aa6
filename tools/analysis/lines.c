#include "tools/analysis/lines.h"

#include "tools/analysis/timing.h"

enum {
    MAX_SITES = 1024
};

struct cost *lines_cost(struct lines *lines, const struct stack *stack) {
    struct stack_cost *entry = map_get(&lines->by_stack, (uintptr_t)stack);
    if (!entry) {
        *VECTOR_PUSH(lines->all) = entry = allocate(sizeof *entry);
        entry->stack = stack;
        map_put(&lines->by_stack, (uintptr_t)stack, entry);
    }
    return &entry->cost;
}

void lines_add_time(struct lines *lines, const struct stack *stack, uint32_t site, uint64_t pieces, uint64_t device_ns,
                    enum activity_source source) {
    struct cost *cost = lines_cost(lines, stack);
    cost->pieces += pieces;
    cost->device_ns += device_ns;
    cost->backward_ns += site & SITE_BACKWARD ? device_ns : 0;
    cost->source = source_of_sum(cost->source, source);
    layer_costs_add_time(&lines->layers, site, pieces, device_ns, source);
}

void lines_merge(struct lines *lines, const struct lines *more) {
    for (size_t i = 0; i < more->all.count; i++)
        cost_add(lines_cost(lines, more->all.items[i]->stack), &more->all.items[i]->cost);
    layer_costs_merge(&lines->layers, &more->layers);
}

void lines_free(struct lines *lines) {
    map_free(&lines->by_stack, free);
    free(lines->all.items);
    layer_costs_free(&lines->layers);
    *lines = (struct lines){0};
}

void cost_add(struct cost *sum, const struct cost *more) {
    sum->launches += more->launches;
    sum->pieces += more->pieces;
    sum->device_ns += more->device_ns;
    sum->backward_ns += more->backward_ns;
    sum->wait_ns += more->wait_ns;
    sum->away_ns += more->away_ns;
    sum->start_up_ns += more->start_up_ns;
    sum->allocated_bytes += more->allocated_bytes;
    sum->live_bytes += more->live_bytes;
    sum->source = source_of_sum(sum->source, more->source);
}

/* A loop comes to its lines in the order in which they were added, so the search starts at the last that was found. */
static struct site_total *total_of(struct site_totals *totals, const struct site *site, bool is_backward) {
    for (size_t left = totals->count, at = totals->found; left; left--, at = at + 1 < totals->count ? at + 1 : 0)
        if (totals->items[at].site == site && totals->items[at].is_backward == is_backward)
            return &totals->items[totals->found = at];
    if (site && totals->count >= MAX_SITES)
        return total_of(totals, NULL, false);
    *VECTOR_PUSH(*totals) = (struct site_total){.site = site, .is_backward = is_backward};
    return &totals->items[totals->found = totals->count - 1];
}

void site_totals_add(struct site_totals *totals, const struct stack *stack, uint32_t number, uint64_t count,
                     uint64_t device_ns) {
    if (!stack)
        return;
    struct site_total *total = total_of(totals, stack->site, number & SITE_BACKWARD);
    total->count += count;
    total->device_ns += device_ns;
}

void site_totals_add_layer(struct site_totals *totals, const struct model_layer *layer) {
    if (!layer || layer == totals->last_layer)
        return;
    totals->layer = totals->last_layer ? layers_in_common(totals->layer, layer) : layer;
    totals->last_layer = layer;
}

void site_totals_merge(struct site_totals *totals, const struct site_totals *more) {
    for (const struct site_total *part = more->items; more->count && part < more->items + more->count; part++) {
        struct site_total *total = total_of(totals, part->site, part->is_backward);
        total->count += part->count;
        total->device_ns += part->device_ns;
    }
    site_totals_add_layer(totals, more->layer);
    /* Its layers have nothing in common. */
    if (more->last_layer && !more->layer) {
        totals->layer = NULL;
        totals->last_layer = more->last_layer;
    }
}

static int compare_sites(const void *left, const void *right) {
    const struct site_total *a = left, *b = right;
    if (!a->site || !b->site)
        return COMPARE(!a->site, !b->site);
    int order = a->device_ns != b->device_ns ? COMPARE(b->device_ns, a->device_ns) : COMPARE(b->count, a->count);
    return order ? order : COMPARE(a->site->line, b->site->line);
}

void site_totals_sort(struct site_totals *totals) {
    VECTOR_SORT(*totals, compare_sites);
}
