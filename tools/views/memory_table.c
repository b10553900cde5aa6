#include "tools/render/order.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/memory_view.h"
#include "tools/views/op_view.h"
#include "tools/views/tensor_view.h"

enum {
    WORKSPACES = 10
};

static const struct column workspace_columns[] = {
    {"op", "operation", UNIT_TEXT, PART(op, shape, get_shape_kind), "as in `ops`"},
    {"shape", "shape", UNIT_TEXT, PART(op, shape, get_shape_text), "as in `ops`", COLUMN_WRAP},
    {"details", "details", UNIT_MEMBERS, PART(op, shape, get_shape_fields), "the shape's own fields, as in `ops`"},
    {"algorithm", "algorithm", UNIT_TEXT, MEMBER(op, algorithm), "as in `ops`"},
    {"required_bytes", "required", UNIT_BYTES, MEMBER(op, workspace_required), "what the library said that it needs"},
    {"offered_bytes", "offered", UNIT_BYTES, MEMBER(op, workspace_offered), "what the program gave it"},
};

const struct table workspace_table = {
    .name = "workspaces",
    .meaning = "The workspace of an operation, in `workspaces` of `memory`.",
    COLUMNS(workspace_columns),
    .in_text = "required_bytes,offered_bytes,op,shape",
};

struct op_list workspace_users(const struct ops *ops, const struct device *device) {
    struct op_list users = {0};
    for (size_t i = 0; device->index >= 0 && device->index < 64 && i < ops->all.count; i++)
        if (op_workspace(ops->all.items[i]) > 0 && ops->all.items[i]->devices >> device->index & 1)
            *VECTOR_PUSH(users) = ops->all.items[i];
    order_sort((struct order){&op_table, "workspace"}, ops, users.items, users.count);
    return users;
}

static const struct {
    const char *key, *words;
} directions[DIRECTION_COUNT] = {{"host_to_device", "host to device"},
                                 {"device_to_host", "device to host"},
                                 {"device_to_device", "device to device"},
                                 {"host_to_host", "host to host"},
                                 {"unknown", "unknown"}};

static void get_direction(struct cell *cell, const void *unused) {
    (void)unused;
    cell->is_omitted = !cell->whole;
    if (cell->whole)
        cell_string(cell, directions[*(const enum direction *)cell->whole].words);
}

static int64_t copied_bytes(const struct copy_total *total) {
    return total->unsized && total->unsized == total->calls ? -1 : (int64_t)total->bytes;
}

static void get_copied(struct cell *cell, const void *total) {
    cell_number(cell, copied_bytes(total));
}

static void show_copied(struct cell *cell, const void *row) {
    const struct copy_total *total = row;
    if (copied_bytes(total) >= 0)
        text_format(cell_text(cell), "%s%s", total->unsized ? "≥ " : "", unit_bytes(copied_bytes(total)).text);
}

static const struct column copy_columns[] = {
    {"direction", "direction", UNIT_TEXT, GET(get_direction), "in JSON, this is the key that the row lies under"},
    {"calls", "calls", UNIT_COUNT, MEMBER(copy_total, calls), "that copied"},
    {"bytes", "bytes", UNIT_BYTES, GET(get_copied), "of the calls whose size is known", .show = show_copied},
    {"unsized_calls", "unsized", UNIT_COUNT, MEMBER(copy_total, unsized), "the other calls"},
    {"host_ns", "host time", UNIT_DURATION, MEMBER(copy_total, host_ns), "in all the calls"},
};

const struct table copy_table = {
    .name = "copies",
    .meaning = "The total of some copies, in `copies` and `pageable_copies` of `memory`.",
    COLUMNS(copy_columns),
    .in_text = "direction,calls,bytes,host_ns",
};

static const struct devices *devices_of(const struct cell *cell) {
    return &((const struct device_owner *)cell->whole)->result->devices;
}

static void get_peak_time(struct cell *cell, const void *member) {
    const struct usage *usage = member;
    cell_number(cell, usage->peak_bytes ? usage->peak_ns : -1);
}

static void get_held(struct cell *cell, const void *member) {
    bool is_known = !process_is_imported(((const struct device_owner *)cell->whole)->result->process);
    cell_number(cell, is_known ? *(const int64_t *)member : -1);
}

static void get_partial(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, devices_of(cell)->memory_is_partial);
}

static void get_pinned_peak(struct cell *cell, const void *unused) {
    (void)unused;
    get_held(cell, &devices_of(cell)->pinned.peak_bytes);
}

static void get_pinned_live(struct cell *cell, const void *unused) {
    (void)unused;
    get_held(cell, &devices_of(cell)->pinned.live_bytes);
}

static void get_largest(struct cell *cell, const void *row) {
    const struct device *device = row;
    CELL_ROWS(cell, &allocation_table, NULL, device->usage.largest);
}

static void get_failures(struct cell *cell, const void *row) {
    const struct device *device = row;
    CELL_ROWS(cell, &failed_request_table, NULL, device->failures);
}

static void get_workspaces(struct cell *cell, const void *device) {
    struct op_list users = workspace_users(((const struct device_owner *)cell->whole)->ops, device);
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < users.count && i < WORKSPACES; i++)
        row_write(json, NULL, &workspace_table, NULL, users.items[i]);
    json_close(json, ']');
    free(users.items);
}

static void get_copies(struct cell *cell, const void *device) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '{');
    for (size_t i = 0; i < DIRECTION_COUNT; i++)
        row_write(json, directions[i].key, &copy_table, NULL, &((const struct device *)device)->copies[i]);
    json_close(json, '}');
}

static void get_copy_total(struct cell *cell, const void *total) {
    row_write(cell_nested(cell), NULL, &copy_table, NULL, total);
}

static void get_timeline(struct cell *cell, const void *device) {
    const struct timeline *timeline = ((const struct device *)device)->usage.timeline;
    if (!timeline)
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '{');
    json_integer(json, "start_ns", timeline->start_ns);
    json_integer(json, "step_ns", timeline->step_ns);
    json_open(json, "bytes", '[');
    for (size_t i = 0; i < timeline->count; i++)
        json_integer(json, NULL, timeline->bytes[i]);
    json_close(json, ']');
    json_close(json, '}');
}

static const struct column columns[] = {
    {"peak_ns", "peak at", UNIT_TIME, PART(device, usage, get_peak_time), "when the peak came"},
    {"live_bytes", "live", UNIT_BYTES, PART(device, usage.live_bytes, get_held), "held at the end"},
    {"allocations", "allocations", UNIT_COUNT, PART(device, usage.allocations, get_held), "that succeeded"},
    {"live_allocations", "never freed", UNIT_COUNT, PART(device, usage.live_allocations, get_held),
     "those held at the end"},
    {"unsized_allocations", "unsized", UNIT_COUNT, MEMBER(device, usage.unsized),
     "those whose size is unknown, and in no figure"},
    {"failed", "failed", UNIT_COUNT, MEMBER(device, failed), "requests that failed"},
    {"partial", "partial", UNIT_FLAG, GET(get_partial), "calls are missing, so the figures are lower bounds"},
    {"pinned_peak_bytes", "pinned peak", UNIT_BYTES, GET(get_pinned_peak), "of the whole process's pinned host memory"},
    {"pinned_live_bytes", "pinned live", UNIT_BYTES, GET(get_pinned_live), "the same at the end"},
    {"tensor_peak_bytes", "tensors' peak", UNIT_BYTES, PART(device, tensors, get_tensor_peak),
     "the most that a framework's tensors held, as `torch.cuda.max_memory_allocated()` has it if never reset"},
    {"tensor_live_bytes", "tensors live", UNIT_BYTES, PART(device, tensors, get_tensors_live), "the same at the end"},
    {"pool_limit_bytes", "pool's limit", UNIT_BYTES, PART(device, tensors, get_pool_limit),
     "the most that JAX lets its pool have"},
    {"holders", "holders", UNIT_NESTED, PART(device, holders, get_holders),
     "the [holders](#holders), the largest first"},
    {"tensors", "tensors", UNIT_NESTED, PART(device, tensors, get_tensor_lines),
     "the same for each line, the hundred largest"},
    {"refusal", "refusal", UNIT_NESTED, PART(device, tensors, get_refusal),
     "the `count` of tensors that the framework's allocator refused; the `bytes` and `time_ns` of the last; and "
     "`final` "
     "if the program did not get past it"},
    {"tensor_timeline", "tensors' timeline", UNIT_NESTED, PART(device, tensors, get_tensor_timeline),
     "as `timeline`, with a list for each holder"},
    {"largest", "largest", UNIT_NESTED, GET(get_largest), "the ten largest [allocations](#allocations)"},
    {"failures", "failures", UNIT_NESTED, GET(get_failures),
     "the first few [failed requests](#failed_requests) and the last"},
    {"workspaces", "workspaces", UNIT_NESTED, GET(get_workspaces), "the ten largest [workspaces](#workspaces)"},
    {"copies", "copies", UNIT_NESTED, GET(get_copies),
     "[totals](#copies) under `host_to_device`, `device_to_host`, `device_to_device`, `host_to_host` and `unknown`"},
    {"pageable_copies", "pageable", UNIT_NESTED, PART(device, pageable, get_copy_total),
     "the [total](#copies) of asynchronous copies whose host side is not pinned"},
    {"timeline", "timeline", UNIT_NESTED, GET(get_timeline),
     "the most `bytes` held in each step of `step_ns`, from `start_ns`"},
};

const struct table memory_table = {
    .name = "memory",
    .meaning = "The memory of one device in one process, in `memory`.",
    COLUMNS(columns),
    .base = &device_identity_table,
};
