/*
 * Lays the layers out as a tree. Folding makes one row of neighbours in a list that are alike, such as h.0 to h.11, and
 * then one row of their children that have the same key. A block that is much dearer than its neighbours stays apart.
 */
#include "tools/views/layer_view.h"

struct node {
    const struct layer_cost *cost;
    VECTOR(struct node *) children;
    uint64_t shape; /* its type, and its children's keys and shapes */
};

struct group {
    struct node **items;
    size_t count;
};

static const struct model_layer *layer_of(const struct node *node) {
    return node->cost->layer;
}

static int compare_places(const void *left, const void *right) {
    const struct model_layer *a = layer_of(*(struct node *const *)left), *b = layer_of(*(struct node *const *)right);
    if (layer_is_numbered(a) != layer_is_numbered(b))
        return COMPARE(layer_is_numbered(b), layer_is_numbered(a));
    return layer_is_numbered(a) ? COMPARE(span_number(span_of(a->key)), span_number(span_of(b->key)))
                                : COMPARE(a->number, b->number);
}

static int compare_costs(const void *left, const void *right) {
    const struct phase_costs *a = &(*(struct node *const *)left)->cost->costs,
                             *b = &(*(struct node *const *)right)->cost->costs;
    int order = COMPARE(phase_costs_ns(b), phase_costs_ns(a));
    order = order ? order : COMPARE(b->launches, a->launches);
    return order ? order : compare_places(left, right);
}

static bool are_alike(const struct node *first, const struct node *before, const struct node *next, uint64_t total_ns) {
    uint64_t a = phase_costs_ns(&first->cost->costs), b = phase_costs_ns(&next->cost->costs);
    uint64_t least = a < b ? a : b, difference = a + b - 2 * least;
    return layer_is_numbered(layer_of(first)) && layer_is_numbered(layer_of(next)) && first->shape == next->shape &&
           (uint64_t)span_number(span_of(layer_of(next)->key)) ==
               (uint64_t)span_number(span_of(layer_of(before)->key)) + 1 &&
           (difference <= least / 2 || difference <= total_ns / 200);
}

static struct layer_row row_of(const struct layer_rows *rows, struct group group, const char *last_key, size_t parent) {
    const struct model_layer *layer = layer_of(group.items[0]);
    struct layer_row row = {layer, .count = group.count, .peak_bytes = -1, .parent = parent};
    bool is_deep = parent && layer->depth > 1;
    row.label = string_format("%s%s%s%s%s", is_deep ? rows->all.items[parent - 1].label : "",
                              !is_deep       ? ""
                              : *layer->type ? "."
                                             : "/",
                              parent ? layer->key : layer->label, last_key ? "…" : "", last_key ? last_key : "");
    for (size_t i = 0; i < group.count; i++) {
        const struct layer_cost *cost = group.items[i]->cost;
        phase_costs_add(&row.costs, &cost->costs);
        if (cost->peak_bytes >= 0)
            row.peak_bytes = ((row.peak_bytes > 0 ? row.peak_bytes : 0) + cost->peak_bytes) & INT64_MAX / 2;
    }
    /* Their peaks need not have come at once. */
    if (parent && row.peak_bytes > rows->all.items[parent - 1].peak_bytes)
        row.peak_bytes = rows->all.items[parent - 1].peak_bytes;
    return row;
}

/* The members of a group have the same shape, so their children correspond by position. */
static void add_rows(struct layer_rows *rows, struct group group, const char *last_key, size_t parent, bool folds) {
    struct layer_row row = row_of(rows, group, last_key, parent);
    *VECTOR_PUSH(rows->all) = row;
    size_t own = rows->all.count, count = group.items[0]->children.count;
    struct node **children = group.items[0]->children.items;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (folds && end < count &&
               are_alike(children[start], children[end - 1], children[end], phase_costs_ns(&rows->total)))
            end++;
        struct group inner = {0};
        for (size_t member = 0; member < group.count; member++)
            for (size_t i = start; i < end && i < group.items[member]->children.count; i++)
                *VECTOR_PUSH(inner) = group.items[member]->children.items[i];
        add_rows(rows, inner, end - start > 1 ? layer_of(children[end - 1])->key : NULL, own, folds);
        free(inner.items);
    }
}

static bool has_run(const struct node *node) {
    const struct phase_costs *costs = &node->cost->costs;
    return costs->launches || phase_costs_ns(costs) > costs->device_ns[PHASE_NONE];
}

struct layer_rows layer_rows_of(const struct layer_costs *layers, bool folds) {
    struct layer_rows rows = {.total = layers->total};
    struct node *nodes = allocate((layers->all.count + 1) * sizeof *nodes), *top = &nodes[layers->all.count];
    struct map by_layer = {0};
    for (size_t i = 0; i < layers->all.count; i++) {
        nodes[i].cost = layers->all.items[i];
        struct node *parent = map_get(&by_layer, (uintptr_t)layer_of(&nodes[i])->parent);
        *VECTOR_PUSH((parent ? parent : top)->children) = &nodes[i];
        map_put(&by_layer, (uintptr_t)layer_of(&nodes[i]), &nodes[i]);
    }
    for (struct node *node = top; node-- > nodes;) {
        VECTOR_SORT(node->children, compare_places);
        node->shape = map_key(span_of(layer_of(node)->type));
        for (size_t i = 0; i < node->children.count; i++)
            node->shape = node->shape * 1000003 + node->children.items[i]->shape +
                          map_key(span_of(layer_of(node->children.items[i])->key));
    }
    VECTOR_SORT(top->children, compare_costs);
    bool any_has_run = false;
    for (size_t i = 0; i < top->children.count; i++)
        any_has_run |= has_run(top->children.items[i]);
    for (size_t i = 0; i < top->children.count; i++)
        if (!any_has_run || has_run(top->children.items[i]))
            add_rows(&rows, (struct group){&top->children.items[i], 1}, NULL, 0, folds);
    for (size_t i = 0; i <= layers->all.count; i++)
        free(nodes[i].children.items);
    free(nodes);
    map_free(&by_layer, NULL);
    return rows;
}

void layer_rows_free(struct layer_rows *rows) {
    for (size_t i = 0; i < rows->all.count; i++)
        free(rows->all.items[i].label);
    free(rows->all.items);
}
