#include "tools/render/table_json.h"
#include "tools/views/call_view.h"
#include "tools/views/layer_view.h"
#include "tools/views/site_view.h"
#include "tools/views/value_view.h"

static const struct call_setting *setting_of(const struct cell *cell) {
    return cell->whole;
}

static void get_parent(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell_id(cell, call->parent ? call->parent->id : 0);
}

static void get_pid(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, setting_of(cell)->model->process->pid);
}

static void get_rank(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, setting_of(cell)->model->process->rank);
}

static void get_function(struct cell *cell, const void *call) {
    cell_string(cell, ((const struct call *)call)->function->name);
}

/* An export repeats it millions of times, and has the paths in a table of their own. */
static void get_library(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell_string(cell, note_text(call->function->library,
                                cell->form == FORM_JSON ? FIELD(library, path) : FIELD(library, name)));
}

static void get_depth(struct cell *cell, const void *call) {
    cell_number(cell, ((const struct call *)call)->depth);
}

static void get_start(struct cell *cell, const void *row) {
    const struct call *call = row;
    if (!call->is_uncounted)
        cell_signed(cell, call->start_ns);
}

static void get_duration(struct cell *cell, const void *call) {
    cell_number(cell, call_duration(call));
}

static void get_outcome(struct cell *cell, const void *call) {
    cell_string(cell, call_outcome_name(call));
}

static bool has_status(const struct call *call) {
    return call->outcome == CALL_RETURNED && call_traits(call) & TRAIT_STATUS;
}

static void get_status(struct cell *cell, const void *call) {
    if (has_status(call))
        cell_signed(cell, (int32_t)((const struct call *)call)->result);
}

static void get_status_name(struct cell *cell, const void *call) {
    struct span name = has_status(call) ? value_name(call_result(call)) : span_of("");
    if (name.length)
        cell_span(cell, name);
}

static void get_result(struct cell *cell, const void *call) {
    cell->is_omitted = has_status(call) || !value_is_known(call_result(call));
    if (!cell->is_omitted)
        value_write(cell_nested(cell), NULL, call_result(call));
}

static void get_reason(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell_string(cell, call_reason(call));
    cell->is_omitted = !call->failed;
}

static void get_device(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, setting_of(cell)->place.device);
}

static void get_stream(struct cell *cell, const void *call) {
    if (setting_of(cell)->place.has_stream)
        cell_signed(cell, (int64_t)setting_of(cell)->place.stream);
    else
        cell->is_omitted = !(call_traits(call) & TRAITS_DEVICE_WORK);
}

static void get_kernel(struct cell *cell, const void *call) {
    cell_string(cell, catalog_kernel(&setting_of(cell)->model->process->catalog, ((const struct call *)call)->kernel));
    cell->is_omitted = !cell->is_known;
}

static void get_captured(struct cell *cell, const void *call) {
    cell_number(cell, ((const struct call *)call)->captured);
    cell->is_omitted = !cell->number;
}

static void get_op(struct cell *cell, const void *unused) {
    (void)unused;
    cell_id(cell, setting_of(cell)->op_id);
    cell->is_omitted = !cell->is_known;
}

static void get_range(struct cell *cell, const void *unused) {
    (void)unused;
    cell_string(cell, setting_of(cell)->range);
    cell->is_omitted = !cell->is_known;
}

static void get_arguments(struct cell *cell, const void *call) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '{');
    call_write_arguments(json, setting_of(cell)->model, call);
    json_close(json, '}');
}

static void get_site(struct cell *cell, const void *call) {
    cell_site(cell, call_site(call));
}

static void get_stack(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell_stack(cell, cell->form != FORM_EXPORT || call->failed ? call_stack(call) : NULL);
}

static void get_call_layer(struct cell *cell, const void *call) {
    cell_layer(cell, call_layer(call));
}

static void get_phase(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell_string(cell, phase_name(sites_variant(call->function->catalog, call->site).phase));
}

static void get_backward(struct cell *cell, const void *row) {
    const struct call *call = row;
    cell->is_omitted = !(call->site & SITE_BACKWARD);
    cell_signed(cell, call->site & SITE_BACKWARD);
}

static const struct column columns[] = {
    {"id", "id", UNIT_ID, PART(call, id, get_id),
     "unique in the run, whatever the filters. It never moves, and follows the order of time only within a thread"},
    {"parent_id", "parent", UNIT_ID, GET(get_parent), "the call that it is nested in"},
    {"pid", "pid", UNIT_ID, GET(get_pid), "its process"},
    {"tid", "thread", UNIT_ID, MEMBER(call, tid), "its thread"},
    {"rank", "rank", UNIT_ID, GET(get_rank), "of its process"},
    {"function", "function", UNIT_TEXT, GET(get_function), "that was called"},
    {"library", "library", UNIT_TEXT, GET(get_library), "its soname; in JSON, its path"},
    {"depth", "depth", UNIT_COUNT, GET(get_depth), "0 for the application's own calls"},
    {"start_ns", "start", UNIT_TIME, GET(get_start), "when it began"},
    {"duration_ns", "duration", UNIT_DURATION, GET(get_duration), "unknown unless it returned"},
    {"outcome", "outcome", UNIT_TEXT, GET(get_outcome),
     "`returned`, `in_flight`, `unwound` (by an exception or a jump) or `lost` (in a dropped or damaged part)"},
    {"status", "status", UNIT_ID, GET(get_status), "the number that it returned"},
    {"status_name", "status name", UNIT_TEXT, GET(get_status_name), "that number's name"},
    {"result", "result", UNIT_NESTED, GET(get_result), "only of a function that returns no status"},
    {"failed", "failed", UNIT_FLAG, MEMBER(call, failed), "its status is neither success nor \"not ready\""},
    {"reason", "reason", UNIT_TEXT, GET(get_reason), "only of a failed call: the library's own words for why"},
    {"device", "device", UNIT_ID, GET(get_device), "that of its stream, or else the thread's current one"},
    {"stream", "stream", UNIT_ADDRESS, GET(get_stream), "only of a call that gives a device work"},
    {"kernel", "kernel", UNIT_TEXT, GET(get_kernel), "only of a launch, as `symbol` in `kernels`"},
    {"captured", "captured", UNIT_FLAG, GET(get_captured), "it went into a graph; in JSON, only if so"},
    {"op_id", "operation", UNIT_ID, GET(get_op), "only in exports, where it is `id` in `ops`"},
    {"nvtx_range", "range", UNIT_TEXT, GET(get_range), "only in an NVTX range: the innermost"},
    {"site", "line", UNIT_NESTED, GET(get_site),
     "the [line](#sites) of a launch, operation, allocation, copy, wait or failed call, and of the calls inside it",
     COLUMN_SPARSE},
    {"stack", "stack", UNIT_NESTED, GET(get_stack), "all its frames. Exports have it only for a failed call"},
    {"layer", "layer", UNIT_TEXT, GET(get_call_layer), "of the model, as in `layers`"},
    {"phase", "phase", UNIT_TEXT, GET(get_phase), "`forward`, `backward`, `optimizer` or `evaluation`"},
    {"backward", "backward", UNIT_FLAG, GET(get_backward), "it is the backward work of that line; in JSON, only if so"},
    {"args", "arguments", UNIT_NESTED, GET(get_arguments),
     "by the parameter names of NVIDIA's headers. One that a repeat did not keep is unknown"},
};

const struct table call_table = {
    .name = "calls",
    .meaning = "A call, in `calls`, `crash` and `diagnose`.",
    COLUMNS(columns),
};

void call_write(struct json *json, const char *key, const struct model *model, const struct call *call) {
    struct call_setting setting = {.model = model, .place = call_place(&model->objects, call)};
    row_write(json, key, &call_table, &setting, call);
}
