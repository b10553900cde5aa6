#include "tools/views/tensor_view.h"

#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/layer_view.h"
#include "tools/views/site_view.h"

enum {
    LINES_IN_JSON = 100
};

static void get_holder(struct cell *cell, const void *row) {
    cell_string(cell, holder_name(((const struct held_tensors *)row)->holder));
}

static const struct column columns[] = {
    {"holder", "holder", UNIT_TEXT, GET(get_holder),
     "`weights`, `gradients`, `optimizer`, `activations`, `workspace` (cuBLAS's), `tensors` for any other, or `cached` "
     "for what is free in the "
     "framework's pool"},
    {"bytes", "bytes", UNIT_BYTES, MEMBER(held_tensors, bytes), "when memory ran out, or else at the tensors' peak"},
    {"count", "tensors", UNIT_COUNT, MEMBER(held_tensors, count), "at that moment", COLUMN_SPARSE | COLUMN_OPTIONAL},
    {"live_bytes", "at the end", UNIT_BYTES, MEMBER(held_tensors, live_bytes), "when the trace ends",
     COLUMN_NONZERO | COLUMN_OPTIONAL},
    {"site", "line", UNIT_NESTED, PART(held_tensors, stack, get_site_of_stack),
     "[where](#sites) they were made; for a holder, its largest part", COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"layer", "layer", UNIT_TEXT, PART(held_tensors, layer, get_layer), "the same, as in `ops`",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
};

const struct table holder_table = {
    .name = "holders",
    .meaning = "The tensors of one holder, in `holders` of `memory`, or those that one line made, in its `tensors`.",
    COLUMNS(columns),
    .in_text = "holder,bytes,count,live_bytes,site,layer",
};

size_t holders_in_order(const struct tensors *tensors, const struct held_tensors *order[HOLDERS]) {
    size_t count = 0;
    for (const struct held_tensors *held = tensors->held; held < tensors->held + HOLDERS; held++) {
        if (!held->bytes && !held->live_bytes)
            continue;
        size_t at = count++;
        for (; at && order[at - 1]->bytes < held->bytes; at--)
            order[at] = order[at - 1];
        order[at] = held;
    }
    return count;
}

static const struct tensors *tensors_of(const void *member) {
    return *(struct tensors *const *)member;
}

void get_tensor_peak(struct cell *cell, const void *member) {
    cell_number(cell, tensors_of(member) ? tensors_of(member)->peak_bytes : -1);
}

void get_tensors_live(struct cell *cell, const void *member) {
    cell_number(cell, tensors_of(member) ? tensors_of(member)->live_bytes : -1);
}

void get_holders(struct cell *cell, const void *member) {
    const struct held_tensors *order[HOLDERS];
    if (!tensors_of(member))
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0, count = holders_in_order(tensors_of(member), order); i < count; i++)
        row_write(json, NULL, &holder_table, NULL, order[i]);
    json_close(json, ']');
}

void get_tensor_lines(struct cell *cell, const void *member) {
    const struct tensors *tensors = tensors_of(member);
    if (!tensors || cell->form == FORM_PAGE)
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < tensors->lines.count && i < LINES_IN_JSON; i++)
        row_write(json, NULL, &holder_table, NULL, &tensors->lines.items[i]);
    json_close(json, ']');
}

void get_refusal(struct cell *cell, const void *member) {
    const struct tensors *tensors = tensors_of(member);
    if (!tensors || !tensors->refusal.count)
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '{');
    json_unsigned(json, "count", tensors->refusal.count);
    json_integer(json, "bytes", tensors->refusal.bytes);
    json_integer(json, "time_ns", tensors->refusal.time_ns);
    json_bool(json, "final", tensors->ended_in_refusal);
    json_close(json, '}');
}

void get_tensor_timeline(struct cell *cell, const void *member) {
    const struct tensors *tensors = tensors_of(member);
    if (!tensors)
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '{');
    json_integer(json, "start_ns", tensors->start_ns);
    json_integer(json, "step_ns", tensors->step_ns);
    for (unsigned holder = 0; holder < TENSOR_HOLDERS; holder++) {
        json_open(json, holder_name(holder), '[');
        for (size_t i = 0; i < tensors->point_count; i++)
            json_integer(json, NULL, tensors->points[i][holder]);
        json_close(json, ']');
    }
    json_close(json, '}');
}

void tensors_print(const struct terminal *terminal, const struct tensors *tensors, struct excerpt excerpt) {
    const struct held_tensors *order[HOLDERS];
    if (!tensors)
        return;
    char *heading =
        tensors->ended_in_refusal
            ? string_format("Tensors when %s more was refused, after %s", unit_bytes(tensors->refusal.bytes).text,
                            unit_duration(tensors->refusal.time_ns).text)
            : string_format("Tensors at their peak of %s, after %s", unit_bytes(tensors->peak_bytes).text,
                            unit_duration(tensors->peak_ns).text);
    struct listing listing =
        listing_begin(&holder_table, (struct excerpt){SIZE_MAX, excerpt.columns}, "holder,bytes,count,live_bytes");
    for (size_t i = 0, count = holders_in_order(tensors, order); i < count; i++)
        listing_add(&listing, NULL, order[i]);
    listing_print(&listing, terminal, heading);
    free(heading);
    listing = listing_begin(&holder_table, excerpt, NULL);
    for (size_t i = 0; i < tensors->lines.count; i++)
        listing_add(&listing, NULL, &tensors->lines.items[i]);
    listing_print(&listing, terminal, "The lines that made them");
}
