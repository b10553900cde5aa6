#include "tools/render/units.h"
#include "tools/views/layer_view.h"
#include "tools/views/op_view.h"
#include "tools/views/site_view.h"
#include "tools/views/timing_view.h"

enum {
    WIDE_TERMINAL = 130
};

struct op_layout {
    bool is_folded; /* the algorithm and the workspace follow the shape, since their columns would not fit */
};

static void get_workspace(struct cell *cell, const void *op) {
    cell_number(cell, op_workspace(op));
}

static void get_flops(struct cell *cell, const void *op) {
    cell_number(cell, op_flops(op));
}

static void get_total_flops(struct cell *cell, const void *row) {
    const struct op *op = row;
    cell_real(cell, op->shape.flops * (double)op->calls);
}

static void get_host_time(struct cell *cell, const void *op) {
    cell_number(cell, op_host_ns(op));
}

static void get_device_time(struct cell *cell, const void *op) {
    cell_number(cell, op_device_ns(op));
}

static void get_share(struct cell *cell, const void *op) {
    const struct ops *ops = cell->whole;
    if (ops->device_ns)
        cell_share(cell, op_device_ns(op), (int64_t)ops->device_ns);
    else
        cell_share(cell, op_host_ns(op), (int64_t)ops->host_ns);
}

static void get_tflops(struct cell *cell, const void *op) {
    cell_real(cell, op_tflops(op));
}

static void get_peak_share(struct cell *cell, const void *row) {
    const struct op *op = row;
    double peak = card_peak_tflops(((const struct ops *)cell->whole)->card, &op->shape);
    if (peak > 0)
        cell_real(cell, op_tflops(op) / peak);
}

static void get_host_median(struct cell *cell, const void *op) {
    if (!((const struct op *)op)->is_folded)
        get_median(cell, &((const struct op *)op)->host);
}

static void get_host_p99(struct cell *cell, const void *op) {
    if (!((const struct op *)op)->is_folded)
        get_p99(cell, &((const struct op *)op)->host);
}

static void get_candidates(struct cell *cell, const void *op) {
    cell_candidates(cell, cell->whole, ((const struct op *)op)->search);
}

static void workspace_add_text(struct text *text, const struct op *op) {
    bool has_both = op->workspace_offered >= 0 && op->workspace_offered != op->workspace_required;
    text_add(text, has_both && op->workspace_required < 0 ? "?" : unit_bytes(op->workspace_required).text);
    if (has_both)
        text_format(text, " of %s", unit_bytes(op->workspace_offered).text);
}

static void show_shape(struct cell *cell, const void *row) {
    const struct op_layout *layout = cell->layout;
    const struct op *op = row;
    struct text *text = cell_text(cell);
    op_shape_add_text(text, &op->shape);
    if (layout->is_folded && op->algorithm)
        text_format(text, ", %s", algorithm_short_name(op->algorithm));
    if (layout->is_folded && op_workspace(op) >= 0) {
        text_add(text, ", workspace ");
        workspace_add_text(text, op);
    }
}

static void show_algorithm(struct cell *cell, const void *op) {
    cell_string(cell, algorithm_short_name(((const struct op *)op)->algorithm));
}

static void show_workspace(struct cell *cell, const void *op) {
    workspace_add_text(cell_text(cell), op);
}

static void show_flops(struct cell *cell, const void *row) {
    const struct op *op = row;
    if (op->shape.flops >= 0)
        text_add(cell_text(cell), unit_flops(op->shape.flops).text);
}

static void show_device_time(struct cell *cell, const void *row) {
    const struct op *op = row;
    bool is_partial = op->timed_calls && op->timed_calls + op->errors < op->calls;
    text_format(cell_text(cell), "%s%s%s", is_partial ? "≥ " : "", source_mark(op->device_source),
                unit_duration(op_device_ns(op)).text);
}

static const struct column columns[] = {
    {"op", "operation", UNIT_TEXT, PART(op, shape, get_shape_kind), "its kind, such as `conv_fwd` or `matmul`"},
    {"shape", "shape", UNIT_TEXT, PART(op, shape, get_shape_text), "its sizes and types, in words", COLUMN_WRAP,
     .show = show_shape},
    {"details", "details", UNIT_MEMBERS, PART(op, shape, get_shape_fields),
     "JSON has the [fields of its kind](commands.md#ops) in place of this; exports have the whole row as JSON"},
    {"function", "function", UNIT_TEXT, MEMBER(op, function), "that was called"},
    {"range", "range", UNIT_TEXT, MEMBER(op, range), "its NVTX range, with `--by-range`",
     COLUMN_SPARSE | COLUMN_CUT_END},
    {"calls", "calls", UNIT_COUNT, MEMBER(op, calls), "how often it was called", .sort_words = "calls"},
    {"errors", "failed", UNIT_COUNT, MEMBER(op, errors), "calls that failed", COLUMN_NONZERO},
    {"captured", "captured", UNIT_COUNT, MEMBER(op, captured), "calls that went into a graph"},
    {"first_id", "first id", UNIT_ID, MEMBER(op, first_id), "of its first call", .sort_words = "first",
     .exported_as = "id"},
    {"algorithm", "algorithm", UNIT_TEXT, MEMBER(op, algorithm),
     "an enum's name; `eng23_k2=1` for cuDNN's engine 23 with knob 2 set to 1; `auto` where cuBLAS chooses",
     COLUMN_WRAP | COLUMN_OPTIONAL, .show = show_algorithm},
    {"workspace_bytes", "workspace", UNIT_BYTES, GET(get_workspace),
     "what it requires, or where that is unknown what it was offered. Text has \"required of offered\"",
     COLUMN_OPTIONAL, .show = show_workspace, .sort_words = "workspace"},
    {"workspace_required_bytes", "required", UNIT_BYTES, MEMBER(op, workspace_required),
     "what the library said that it needs"},
    {"workspace_offered_bytes", "offered", UNIT_BYTES, MEMBER(op, workspace_offered), "what the program gave it"},
    {"tensor_bytes", "tensors", UNIT_BYTES, MEMBER(op, shape.tensor_bytes), "of its inputs and outputs"},
    {"flops", "FLOPs/call", UNIT_COUNT, GET(get_flops),
     "of one call, where a standard count exists. A causal mask halves a square; under the other "
     "masks it depends on data, and is unknown",
     COLUMN_SPARSE | COLUMN_OPTIONAL, .show = show_flops},
    {"total_flops", "FLOPs", UNIT_REAL, GET(get_total_flops), "of all its calls", .sort_words = "flops"},
    {"host_ns", "host", UNIT_DURATION, GET(get_host_time), "in its calls", COLUMN_BAR, .sort_words = "host"},
    {"host_p50_ns", "host p50", UNIT_DURATION, GET(get_host_median), "the median call, within 1.6%",
     COLUMN_OPTIONAL | COLUMN_SPARSE},
    {"host_p99_ns", "host p99", UNIT_DURATION, GET(get_host_p99), "the 99th percentile, within 1.6%",
     COLUMN_OPTIONAL | COLUMN_SPARSE},
    {"host_max_ns", "host max", UNIT_DURATION, PART(op, host, get_maximum), "the longest call"},
    {"device_ns", "device", UNIT_DURATION, GET(get_device_time), "on the device, of the calls that were timed",
     COLUMN_BAR, .show = show_device_time, .sort_words = "time|device"},
    {"share", "share", UNIT_SHARE, GET(get_share),
     "of all operations' device time, or if there is none, of their host time"},
    {"timed_calls", "timed", UNIT_COUNT, MEMBER(op, timed_calls),
     "calls that have a device time, and replays of those in a graph"},
    {"source", "source", UNIT_TEXT, PART(op, device_source, get_source),
     "of those times: `cupti`, `event`, `none`, or `sampled` if any is an estimate"},
    {"tflops", "TFLOP/s", UNIT_REAL, GET(get_tflops), "what the timed calls achieved, in 10¹² operations a second",
     COLUMN_SPARSE},
    {"peak_share", "of peak", UNIT_SHARE, GET(get_peak_share),
     "for a matrix product, `tflops` as a share of its card's dense peak for that type, if the card is "
     "[known](commands.md#ops)",
     COLUMN_SPARSE | COLUMN_OPTIONAL},
    {"layer", "layer", UNIT_TEXT, PART(op, sites.layer, get_layer),
     "as in `layers`. For several it is `h.*.mlp` if they are alike, or else the innermost around them",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE | COLUMN_OPTIONAL},
    {"sites", "line", UNIT_NESTED, PART(op, sites, get_site_totals),
     "[where it was called](#site-totals), the costliest first",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE | COLUMN_OPTIONAL},
    {"devices", "devices", UNIT_NESTED, PART(op, devices, get_bits), "the list of those that it ran on"},
    {"candidates", "candidates", UNIT_NESTED, GET(get_candidates),
     "the [algorithms](#candidates) that were considered for this shape"},
};

const struct table op_table = {
    .name = "ops",
    .meaning = "A distinct operation, in `ops` and in `top_ops` of `summary`.",
    COLUMNS(columns),
    .in_text = "range,op,shape,calls,errors,device_ns,host_ns,share,sites,tflops,peak_share,algorithm,workspace_bytes,"
               "host_p50_ns,host_p99_ns,flops",
    .in_page = "op,shape,sites,algorithm,calls,errors,device_ns,host_ns,peak_share,workspace_bytes",
    .ties = "host_ns,first_id",
};

void ops_print(const struct terminal *terminal, const struct ops *ops, struct excerpt excerpt, bool brief) {
    struct listing listing =
        listing_begin(&op_table, excerpt, brief ? "op,shape,calls,errors,device_ns,host_ns,share" : NULL);
    struct op_layout layout = {!brief && !excerpt.columns && terminal->width && terminal->width < WIDE_TERMINAL};
    listing.layout = &layout;
    if (layout.is_folded)
        listing_leave_out(&listing, "algorithm,workspace_bytes");
    if (!ops->device_ns)
        listing_leave_out(&listing, "device_ns");
    for (size_t i = 0; i < ops->all.count; i++)
        listing_add(&listing, ops, ops->all.items[i]);
    listing_print(&listing, terminal, NULL);
}
