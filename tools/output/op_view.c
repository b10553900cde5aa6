#include "tools/output/op_view.h"

#include "tools/model/timing.h"
#include "tools/output/table.h"
#include "tools/output/units.h"
#include "tools/output/value_view.h"

#include <math.h>

enum {
    WIDE_TERMINAL = 130
};

static bool is_one_of(const char *name, const char *names) {
    for (struct span rest = span_of(names); rest.length;)
        if (span_is(span_cut(&rest, ' '), name))
            return true;
    return false;
}

/* "stride 2" rather than "stride 2×2". */
static void window_add_text(struct text *text, struct dims dims) {
    bool is_uniform = true;
    for (size_t i = 1; i < dims.count; i++)
        is_uniform &= dims.items[i] == dims.items[0];
    dims.count = is_uniform && dims.count ? 1 : dims.count;
    dims_add_text(text, &dims);
}

void op_shape_add_text(struct text *text, const struct op_shape *shape) {
    size_t start = text->length;
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct op_field *field = &shape->fields[i];
        bool is_bare = field->kind == FIELD_WORD && is_one_of(field->name, "dtype layout");
        if (field->is_usual || (is_bare && !*field->word))
            continue;
        text_add(text, text->length == start ? "" : is_bare ? " " : ", ");
        if (strcmp(field->name, "bytes") == 0) {
            text_add(text, unit_bytes(field->number).text);
            continue;
        }
        if (!is_bare && !(*field->word && is_one_of(field->name, "mode phase reduction")))
            text_format(text, "%s ", field->name);
        if (field->kind == FIELD_WORD)
            text_add(text, *field->word ? field->word : "unknown");
        else if (field->kind == FIELD_NUMBER && field->number < 0)
            text_add(text, "unknown");
        else if (field->kind == FIELD_NUMBER)
            text_add_signed(text, field->number);
        else if (is_one_of(field->name, "stride padding post_padding dilation"))
            window_add_text(text, field->dims);
        else
            dims_add_text(text, &field->dims);
    }
    text_add(text, text->length == start ? "shape unknown" : "");
}

void op_shape_write(struct json *json, const struct op_shape *shape) {
    struct text text = {0};
    json_string(json, "op", shape->kind);
    op_shape_add_text(&text, shape);
    json_string(json, "shape", shape->field_count ? text_string(&text) : NULL);
    text_free(&text);
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct op_field *field = &shape->fields[i];
        if (field->kind == FIELD_DIMS)
            dims_write(json, field->name, &field->dims);
        else if (field->kind == FIELD_NUMBER)
            json_optional(json, field->name, field->number);
        else
            json_string(json, field->name, *field->word ? field->word : NULL);
    }
}

/* A plan's time is known only from its own executions, as when a framework tries each one. */
static int64_t candidate_time(const struct ops *ops, const struct search *search, const struct candidate *candidate) {
    const struct op *op = candidate->time_ns < 0 ? ops_find_candidate(ops, search, candidate) : NULL;
    return op && op->timed_calls ? op_device_ns(op) / (int64_t)op->timed_calls : candidate->time_ns;
}

static bool is_used(const struct search *search, const struct candidate *candidate) {
    return search->was_used && search->used_key == candidate->algorithm_key;
}

static void candidates_write(struct json *json, const struct ops *ops, const struct search *search) {
    json_open(json, "candidates", '[');
    for (size_t i = 0; search && i < search->candidates.count; i++) {
        const struct candidate *candidate = &search->candidates.items[i];
        json_open(json, NULL, '{');
        json_string(json, "algorithm", candidate->algorithm);
        json_optional(json, "time_ns", candidate_time(ops, search, candidate));
        json_optional(json, "workspace_bytes", candidate->workspace);
        json_string(json, "failure", candidate->failure);
        json_bool(json, "used", is_used(search, candidate));
        json_close(json, '}');
    }
    json_close(json, ']');
}

void search_write(struct json *json, const char *key, const struct ops *ops, const struct search *search) {
    json_open(json, key, '{');
    op_shape_write(json, &search->shape);
    json_string(json, "function", search->function);
    json_unsigned(json, "calls", search->calls);
    json_unsigned(json, "host_ns", search->host_ns);
    candidates_write(json, ops, search);
    json_close(json, '}');
}

void op_write(struct json *json, const char *key, const struct ops *ops, const struct op *op) {
    json_open(json, key, '{');
    op_shape_write(json, &op->shape);
    json_string(json, "function", op->function);
    json_string(json, "range", op->range);
    json_unsigned(json, "calls", op->calls);
    json_unsigned(json, "errors", op->errors);
    json_unsigned(json, "captured", op->captured);
    json_unsigned(json, "first_id", op->first_id);
    json_string(json, "algorithm", op->algorithm);
    json_optional(json, "workspace_bytes", op_workspace(op));
    json_optional(json, "workspace_required_bytes", op->workspace_required);
    json_optional(json, "workspace_offered_bytes", op->workspace_offered);
    json_optional(json, "tensor_bytes", op->shape.tensor_bytes);
    json_optional(json, "flops", op_flops(op));
    json_optional(json, "host_ns", op_host_ns(op));
    json_optional(json, "host_p50_ns", distribution_percentile(&op->host, 50));
    json_optional(json, "host_p99_ns", distribution_percentile(&op->host, 99));
    json_optional(json, "host_max_ns", distribution_percentile(&op->host, 100));
    json_optional(json, "device_ns", op_device_ns(op));
    json_unsigned(json, "timed_calls", op->timed_calls);
    json_string(json, "source", source_name(op->device_source));
    json_real(json, "tflops", op_tflops(op) < 0 ? NAN : op_tflops(op));
    json_open(json, "devices", '[');
    for (int i = 0; i < 64; i++)
        if (op->devices >> i & 1)
            json_integer(json, NULL, i);
    json_close(json, ']');
    candidates_write(json, ops, op->search);
    json_close(json, '}');
}

/* "IMPLICIT_GEMM" for CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, but "ALGO_1" where only a number follows. */
static const char *short_algorithm(const char *name) {
    const char *mark = name ? strstr(name, "ALGO_") : NULL;
    if (mark)
        return mark[5] >= '0' && mark[5] <= '9' ? mark : mark + 5;
    return name && span_starts(span_of(name), "CUBLAS_GEMM_") ? name + strlen("CUBLAS_GEMM_") : or_unknown(name);
}

static void workspace_add_text(struct text *text, const struct op *op) {
    bool has_both = op->workspace_offered >= 0 && op->workspace_offered != op->workspace_required;
    text_add(text, has_both && op->workspace_required < 0 ? "?" : unit_bytes(op->workspace_required).text);
    if (has_both)
        text_format(text, " of %s", unit_bytes(op->workspace_offered).text);
}

static void add_tflops(struct table *table, double tflops) {
    if (tflops < 0.01)
        table_add(table, tflops < 0 ? "" : "<0.01");
    else
        table_format(table, "%.*f", tflops < 10 ? 2 : tflops < 100, tflops);
}

/* With `narrow`, the algorithm and the workspace follow the shape, since their columns would not fit. */
static void add_row(struct table *table, const struct op *op, int64_t all_host_ns, int64_t all_device_ns, bool brief,
                    bool narrow) {
    struct text shape = {0}, workspace = {0};
    op_shape_add_text(&shape, &op->shape);
    workspace_add_text(&workspace, op);
    if (!brief && narrow && op->algorithm)
        text_format(&shape, ", %s", short_algorithm(op->algorithm));
    if (!brief && narrow && op_workspace(op) >= 0)
        text_format(&shape, ", workspace %s", text_string(&workspace));
    table->style = op->errors ? STYLE_ERROR : STYLE_PLAIN;
    table_add(table, op->range ? op->range : "");
    table_add(table, op->shape.kind);
    table_add(table, text_string(&shape));
    text_free(&shape);
    table_add(table, unit_count((int64_t)op->calls).text);
    table_add(table, op->errors ? unit_count((int64_t)op->errors).text : "");
    table_format(table, "%s%s", op->timed_calls && op->timed_calls + op->errors < op->calls ? "≥ " : "",
                 all_device_ns ? unit_duration(op_device_ns(op)).text : "");
    table_add(table, unit_duration(op_host_ns(op)).text);
    table_add(
        table,
        (all_device_ns ? unit_share(op_device_ns(op), all_device_ns) : unit_share(op_host_ns(op), all_host_ns)).text);
    add_tflops(table, brief ? -1 : op_tflops(op));
    table_add(table, brief || narrow ? "" : short_algorithm(op->algorithm));
    table_add(table, brief || narrow ? "" : text_string(&workspace));
    text_free(&workspace);
    table_add(table, brief ? "" : unit_duration(distribution_percentile(&op->host, 50)).text);
    table_add(table, brief ? "" : unit_duration(distribution_percentile(&op->host, 99)).text);
    table_add(table, brief || op->shape.flops < 0 ? "" : unit_flops(op->shape.flops).text);
}

void ops_print(const struct terminal *terminal, const struct ops *ops, size_t rows, bool brief) {
    static const struct column columns[] = {
        {"range", COLUMN_CUT_END},
        {"operation", 0},
        {"shape", COLUMN_WRAP},
        {"calls", COLUMN_RIGHT},
        {"failed", COLUMN_RIGHT},
        {"device", COLUMN_RIGHT},
        {"host", COLUMN_RIGHT},
        {"share", COLUMN_RIGHT},
        {"TFLOP/s", COLUMN_RIGHT},
        {"algorithm", COLUMN_WRAP | COLUMN_OPTIONAL},
        {"workspace", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"host p50", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"host p99", COLUMN_RIGHT | COLUMN_OPTIONAL},
        {"FLOPs/call", COLUMN_RIGHT | COLUMN_OPTIONAL},
    };
    struct table table = TABLE(columns);
    for (size_t i = 0; i < ops->all.count && i < rows; i++)
        add_row(&table, ops->all.items[i], (int64_t)ops->host_ns, (int64_t)ops->device_ns, brief,
                terminal->width && terminal->width < WIDE_TERMINAL);
    table_print(&table, terminal);
    if (ops->all.count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", ops->all.count - rows);
}

void search_print(const struct terminal *terminal, const struct ops *ops, const struct search *search) {
    static const struct column columns[] = {
        {"algorithm", COLUMN_WRAP}, {"time", COLUMN_RIGHT}, {"workspace", COLUMN_RIGHT}, {"", 0}};
    struct table table = TABLE(columns);
    struct text shape = {0};
    op_shape_add_text(&shape, &search->shape);
    terminal_line(terminal, STYLE_BOLD, "%s %s", search->shape.kind, text_string(&shape));
    terminal_line(terminal, STYLE_PLAIN, "%s: %s call%s, %s", search->function, unit_count((int64_t)search->calls).text,
                  plural(search->calls), unit_duration((int64_t)search->host_ns).text);
    text_free(&shape);
    for (size_t i = 0; i < search->candidates.count; i++) {
        const struct candidate *candidate = &search->candidates.items[i];
        table.style = is_used(search, candidate) ? STYLE_GOOD : candidate->failure ? STYLE_DIM : STYLE_PLAIN;
        table_add(&table, short_algorithm(candidate->algorithm));
        table_add(&table, unit_duration(candidate_time(ops, search, candidate)).text);
        table_add(&table, unit_bytes(candidate->workspace).text);
        table_add(&table, is_used(search, candidate) ? "used" : candidate->failure ? candidate->failure : "");
    }
    table_print(&table, terminal);
}
