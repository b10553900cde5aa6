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
     "`weights`, `gradients`, `optimizer`, `activations`, `workspace` (cuBLAS's), `tensors` for any other, `cached` "
     "for what is free in the framework's pool, `process` for its other allocations, `ranks` for the job's other "
     "processes, or `others`"},
    {"bytes", "bytes", UNIT_BYTES, MEMBER(held_tensors, bytes),
     "when memory ran out, or else at the peak: that of the tensors, if they are known"},
    {"count", "count", UNIT_COUNT, MEMBER(held_tensors, count), "of tensors or allocations at that moment",
     COLUMN_SPARSE | COLUMN_OPTIONAL},
    {"live_bytes", "at the end", UNIT_BYTES, MEMBER(held_tensors, live_bytes), "when the trace ends",
     COLUMN_NONZERO | COLUMN_OPTIONAL},
    {"site", "line", UNIT_NESTED, PART(held_tensors, stack, get_site_of_stack),
     "[where](#sites) they were made; for a holder, its largest part", COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"layer", "layer", UNIT_TEXT, PART(held_tensors, layer, get_layer), "the same, as in `ops`",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
};

const struct table holder_table = {
    .name = "holders",
    .meaning = "What one holder had, in `holders` of `memory`, or the tensors that one line made, in its `tensors`.",
    COLUMNS(columns),
    .in_text = "holder,bytes,count,live_bytes,site,layer",
};

static const struct tensors *tensors_of(const void *member) {
    return *(struct tensors *const *)member;
}

void get_tensor_peak(struct cell *cell, const void *member) {
    cell_number(cell, tensors_of(member) ? tensors_of(member)->peak_bytes : -1);
}

void get_tensors_live(struct cell *cell, const void *member) {
    cell_number(cell, tensors_of(member) ? tensors_of(member)->live_bytes : -1);
}

void get_pool_limit(struct cell *cell, const void *member) {
    cell_number(cell, tensors_of(member) ? tensors_of(member)->limit_bytes : -1);
}

void get_holders(struct cell *cell, const void *member) {
    const struct holders *holders = member;
    if (holders->all.count)
        CELL_ROWS(cell, &holder_table, NULL, holders->all);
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

static char *heading_of(const struct holders *holders, const struct tensors *tensors) {
    struct word time = unit_duration(holders->time_ns);
    if (!tensors)
        return string_format("Holders %s, after %s", holders->moment == AT_PEAK ? "at the peak" : "when memory ran out",
                             time.text);
    if (tensors->ended_in_refusal)
        return string_format("Holders when %s more was refused, after %s", unit_bytes(tensors->refusal.bytes).text,
                             time.text);
    if (tensors->limit_bytes >= 0)
        return string_format("Tensors at their peak of %s, in a pool of at most %s, after %s",
                             unit_bytes(tensors->peak_bytes).text, unit_bytes(tensors->limit_bytes).text, time.text);
    return string_format("Tensors at their peak of %s, after %s", unit_bytes(tensors->peak_bytes).text, time.text);
}

void holders_print(const struct terminal *terminal, const struct holders *holders, const struct tensors *tensors,
                   struct excerpt excerpt) {
    struct listing listing =
        listing_begin(&holder_table, (struct excerpt){tensors ? SIZE_MAX : excerpt.rows, excerpt.columns},
                      "holder,bytes,count,live_bytes,site");
    for (size_t i = 0; i < holders->all.count; i++)
        listing_add(&listing, NULL, &holders->all.items[i]);
    char *heading = heading_of(holders, tensors);
    listing_print(&listing, terminal, heading);
    free(heading);
    if (!tensors)
        return;
    listing = listing_begin(&holder_table, excerpt, NULL);
    for (size_t i = 0; i < tensors->lines.count; i++)
        listing_add(&listing, NULL, &tensors->lines.items[i]);
    listing_print(&listing, terminal, "The lines that made the tensors");
}
