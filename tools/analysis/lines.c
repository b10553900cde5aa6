#include "tools/analysis/lines.h"

#include "tools/analysis/timing.h"

enum {
    MAX_SITES = 48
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
    cost_add(lines_cost(lines, stack), &(struct cost){.pieces = pieces,
                                                      .device_ns = device_ns,
                                                      .backward_ns = site & SITE_BACKWARD ? device_ns : 0,
                                                      .source = source});
}

void lines_free(struct lines *lines) {
    map_free(&lines->by_stack, free);
    free(lines->all.items);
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

static void add_site_total(struct site_totals *totals, struct site_total more) {
    size_t at = 0;
    while (at < totals->count &&
           (totals->items[at].site != more.site || totals->items[at].is_backward != more.is_backward))
        at++;
    if (at == MAX_SITES)
        return;
    if (at == totals->count)
        *VECTOR_PUSH(*totals) = (struct site_total){.site = more.site, .is_backward = more.is_backward};
    totals->items[at].count += more.count;
    totals->items[at].device_ns += more.device_ns;
}

void site_totals_add(struct site_totals *totals, const struct stack *stack, uint32_t number, uint64_t count,
                     uint64_t device_ns) {
    if (stack)
        add_site_total(totals, (struct site_total){stack->site, count, device_ns, number & SITE_BACKWARD});
}

void site_totals_merge(struct site_totals *totals, const struct site_totals *more) {
    for (size_t i = 0; i < more->count; i++)
        add_site_total(totals, more->items[i]);
}

static int compare_sites(const void *left, const void *right) {
    const struct site_total *a = left, *b = right;
    int order = a->device_ns != b->device_ns ? COMPARE(b->device_ns, a->device_ns) : COMPARE(b->count, a->count);
    return order ? order : COMPARE(a->site->line, b->site->line);
}

void site_totals_sort(struct site_totals *totals) {
    VECTOR_SORT(*totals, compare_sites);
}
