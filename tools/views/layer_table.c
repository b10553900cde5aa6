#include "tools/views/layer_view.h"
#include "tools/views/timing_view.h"

static const struct layer_row *row_of(const void *row) {
    return row;
}

void cell_layer(struct cell *cell, const struct model_layer *layer) {
    if (layer)
        cell_string(cell, cell->form == FORM_TEXT || cell->form == FORM_PAGE ? layer->label : layer->name);
}

void get_layer(struct cell *cell, const void *member) {
    cell_layer(cell, *(const struct model_layer *const *)member);
}

static void get_name(struct cell *cell, const void *row) {
    cell_string(cell,
                cell->form == FORM_TEXT || cell->form == FORM_PAGE ? row_of(row)->label : row_of(row)->layer->name);
}

/* With a layout, the rows are a tree. */
static void show_name(struct cell *cell, const void *row) {
    text_format(cell_text(cell), "%*s%s", cell->layout ? (int)row_of(row)->layer->depth : 0, "", row_of(row)->label);
}

static void get_type(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->layer->type);
}

static void get_model(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->layer->model->label);
}

static void get_depth(struct cell *cell, const void *row) {
    cell_number(cell, row_of(row)->layer->depth);
}

/* A layer with no work took no time, but only where anything was timed. */
static void put_time(struct cell *cell, const void *row, uint64_t ns) {
    const struct phase_costs *costs = &row_of(row)->costs;
    if (costs->pieces || (!costs->launches && ((const struct layer_rows *)cell->whole)->total.pieces))
        cell_number(cell, (int64_t)(ns & INT64_MAX));
}

static void get_device_time(struct cell *cell, const void *row) {
    put_time(cell, row, phase_costs_ns(&row_of(row)->costs));
}

static void show_device_time(struct cell *cell, const void *row) {
    const struct phase_costs *costs = &row_of(row)->costs;
    cell_show_device_time(cell, costs->pieces ? (int64_t)phase_costs_ns(costs) : -1, costs->source);
}

static void get_forward_time(struct cell *cell, const void *row) {
    put_time(cell, row, row_of(row)->costs.device_ns[PHASE_FORWARD] + row_of(row)->costs.device_ns[PHASE_EVALUATION]);
}

static void get_backward_time(struct cell *cell, const void *row) {
    put_time(cell, row, row_of(row)->costs.device_ns[PHASE_BACKWARD]);
}

static void get_evaluation_time(struct cell *cell, const void *row) {
    put_time(cell, row, row_of(row)->costs.device_ns[PHASE_EVALUATION]);
}

static void get_share(struct cell *cell, const void *row) {
    if (row_of(row)->costs.pieces)
        cell_share(cell, (int64_t)phase_costs_ns(&row_of(row)->costs),
                   (int64_t)phase_costs_ns(&((const struct layer_rows *)cell->whole)->total));
}

static const struct column columns[] = {
    {"layer", "layer", UNIT_TEXT, GET(get_name),
     "its name in `named_modules()`, so empty for a whole model. Or a compiled function's, or a graph's node's",
     COLUMN_CUT_START | COLUMN_CODE, .show = show_name},
    {"type", "type", UNIT_TEXT, GET(get_type), "its class", COLUMN_CUT_END | COLUMN_OPTIONAL},
    {"model", "model", UNIT_TEXT, GET(get_model), "the class of its model, with `#2` for a second and different one"},
    {"depth", "depth", UNIT_COUNT, GET(get_depth), "0 for a whole model"},
    {"device_ns", "device", UNIT_DURATION, GET(get_device_time),
     "of its work and its children's, with the moving of their weights", COLUMN_BAR | COLUMN_SPARSE,
     .show = show_device_time, .sort_words = "time"},
    {"share", "share", UNIT_SHARE, GET(get_share), "of all device time", COLUMN_SPARSE},
    {"forward_ns", "forward", UNIT_DURATION, GET(get_forward_time), "the part of `device_ns` in its calls",
     COLUMN_NONZERO | COLUMN_SPARSE},
    {"backward_ns", "backward", UNIT_DURATION, GET(get_backward_time),
     "the part in the backward pass, with what checkpointing recomputes", COLUMN_NONZERO | COLUMN_SPARSE},
    {"evaluation_ns", "evaluation", UNIT_DURATION, GET(get_evaluation_time),
     "the part of `forward_ns` without gradients", COLUMN_NONZERO | COLUMN_SPARSE | COLUMN_OPTIONAL},
    {"source", "source", UNIT_TEXT, PART(layer_row, costs.source, get_source), "of the times, as in `kernels`"},
    {"launches", "launches", UNIT_COUNT, MEMBER(layer_row, costs.launches), "of kernels",
     COLUMN_NONZERO | COLUMN_OPTIONAL, .sort_words = "launches"},
    {"peak_bytes", "peak memory", UNIT_BYTES, MEMBER(layer_row, peak_bytes),
     "the most that was held at once in weights, activations and gradients that it and its children made, on one "
     "device",
     COLUMN_SPARSE | COLUMN_OPTIONAL, .sort_words = "memory"},
};

const struct table layer_table = {
    .name = "layers",
    .meaning = "A layer of a model, in `layers`.",
    COLUMNS(columns),
    .in_text = "layer,type,device_ns,share,forward_ns,backward_ns,peak_bytes,launches",
    .in_page = "layer,type,device_ns,forward_ns,backward_ns,launches,peak_bytes",
};
