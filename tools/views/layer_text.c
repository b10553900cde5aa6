#include "tools/render/units.h"
#include "tools/views/layer_view.h"

struct pointers {
    const struct layer_row **items;
    size_t count;
};

/* A parent has at least the cost of its child, and so comes first. */
static int compare_costs(const void *left, const void *right) {
    const struct layer_row *a = *(const struct layer_row *const *)left, *b = *(const struct layer_row *const *)right;
    int order = COMPARE(phase_costs_ns(&b->costs), phase_costs_ns(&a->costs));
    order = order ? order : COMPARE(b->costs.launches, a->costs.launches);
    return order ? order : COMPARE(a, b);
}

static int compare_places(const void *left, const void *right) {
    return COMPARE(*(const struct layer_row *const *)left, *(const struct layer_row *const *)right);
}

void layers_print_tree(const struct terminal *terminal, const struct layer_rows *rows, struct excerpt excerpt,
                       unsigned depth, const char *heading) {
    struct pointers chosen = {0};
    for (size_t i = 0; i < rows->all.count; i++)
        if (rows->all.items[i].layer->depth <= depth)
            *VECTOR_PUSH(chosen) = &rows->all.items[i];
    VECTOR_SORT(chosen, compare_costs);
    struct pointers shown = {chosen.items, chosen.count < excerpt.rows ? chosen.count : excerpt.rows};
    VECTOR_SORT(shown, compare_places);
    struct listing listing = listing_begin(&layer_table, excerpt, NULL);
    listing.layout = rows;
    for (size_t i = 0; i < chosen.count; i++)
        listing_add(&listing, rows, chosen.items[i]);
    listing_print(&listing, terminal, heading);
    free(chosen.items);
}

bool layers_print_top(const struct terminal *terminal, const struct layer_costs *layers, size_t count) {
    struct layer_rows rows = layer_rows_of(layers, true);
    struct pointers leaves = {0};
    /* What a layer does by itself, such as attention between two projections, counts as a layer here. */
    struct phase_costs *own = allocate((rows.all.count + 1) * sizeof *own);
    for (size_t i = 0; i < rows.all.count; i++)
        phase_costs_add(&own[rows.all.items[i].parent], &rows.all.items[i].costs);
    for (size_t i = 0; i < rows.all.count; i++) {
        struct layer_row *row = &rows.all.items[i];
        for (enum phase phase = 0; phase < PHASES; phase++)
            row->costs.device_ns[phase] -= own[i + 1].device_ns[phase];
        if (phase_costs_ns(&row->costs) > row->costs.device_ns[PHASE_NONE])
            *VECTOR_PUSH(leaves) = row;
    }
    VECTOR_SORT(leaves, compare_costs);
    struct listing listing =
        listing_begin(&layer_table, (struct excerpt){count, NULL}, "layer,type,device_ns,share,forward_ns,backward_ns");
    for (size_t i = 0; i < leaves.count && i < count; i++)
        listing_add(&listing, &rows, leaves.items[i]);
    listing_print(&listing, terminal, "Top layers, without their children");
    free(own);
    free(leaves.items);
    layer_rows_free(&rows);
    return leaves.count;
}

void phases_print(const struct terminal *terminal, const struct phase_costs *total) {
    struct text line = {0};
    int64_t whole = (int64_t)phase_costs_ns(total);
    for (unsigned i = 1; i <= PHASES && (uint64_t)whole > total->device_ns[PHASE_NONE]; i++) {
        enum phase phase = i % PHASES;
        if (total->device_ns[phase])
            text_format(&line, "%s%s %s", line.length ? ", " : "", phase ? phase_name(phase) : "other",
                        unit_share((int64_t)total->device_ns[phase], whole).text);
    }
    if (line.length)
        terminal_line(terminal, STYLE_PLAIN, "Device time by phase: %s.", text_string(&line));
    text_free(&line);
}

void phases_write(struct json *json, const char *key, const struct phase_costs *total) {
    json_open(json, key, '{');
    for (enum phase phase = 0; phase < PHASES; phase++)
        json_optional(json, phase ? phase_name(phase) : "other",
                      total->pieces ? (int64_t)(total->device_ns[phase] & INT64_MAX) : -1);
    json_close(json, '}');
}
