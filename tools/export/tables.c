#include "tools/export/tables.h"

#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/output/call_view.h"
#include "tools/output/memory_view.h"
#include "tools/output/op_view.h"
#include "tools/output/process_view.h"
#include "tools/symbols/demangle.h"

struct exporter {
    const struct row_sink *sink;
    const struct run *run;
    struct interval window;
    const struct process *process; /* that is being read */
    struct export_row row;
    struct json scratch;
};

static bool wants(const struct exporter *exporter, enum table_id table) {
    return exporter->sink->tables >> table & 1;
}

static bool is_in_window(const struct exporter *exporter, int64_t start_ns, int64_t end_ns) {
    return start_ns <= exporter->window.end_ns && end_ns >= exporter->window.start_ns;
}

static struct export_row *start_row(struct exporter *exporter, enum table_id table) {
    row_start(&exporter->row, table);
    row_text(&exporter->row, exporter->run->name);
    return &exporter->row;
}

static struct export_row *start_process_row(struct exporter *exporter, enum table_id table,
                                            const struct process *process) {
    struct export_row *row = start_row(exporter, table);
    row_text(row, process ? note_text(process->identity, "host") : NULL);
    row_optional(row, process ? process->rank : -1);
    row_optional(row, process ? (int64_t)process->pid : -1);
    return row;
}

static void deliver(const struct exporter *exporter) {
    if (wants(exporter, exporter->row.table))
        exporter->sink->take(exporter->sink->context, &exporter->row);
}

/* Empties the scratch. What it held is valid until the next write. */
static struct span take_scratch(struct exporter *exporter) {
    struct span text = text_span(&exporter->scratch.text);
    exporter->scratch.text.length = 0;
    exporter->scratch.after_value = false;
    return text;
}

static void add_id(struct export_row *row, uint64_t id) {
    row_optional(row, id ? (int64_t)id : -1);
}

static void add_result(struct export_row *row, const struct call *call) {
    bool has_status = call->outcome == CALL_RETURNED && call_traits(call) & TRAIT_STATUS;
    struct span name = has_status ? value_name(call_result(call)) : span_of("");
    row_text(row, call_outcome_name(call));
    has_status ? row_integer(row, (int32_t)call->result) : row_null(row);
    name.length ? row_span(row, name) : row_null(row);
    row_integer(row, call->failed);
}

static void add_work(struct export_row *row, const struct pass *pass, const struct call *call) {
    struct place place = call_place(&pass->model->objects, call);
    const struct op *op = op_tracker_find(pass->ops, call->lane, call->serial);
    bool is_own = op && !(call->parent && op_tracker_find(pass->ops, call->lane, call->parent->serial));
    row_optional(row, place.device);
    place.has_stream ? row_pointer(row, place.stream) : row_null(row);
    row_text(row, catalog_kernel(&pass->process->catalog, call->kernel));
    add_id(row, is_own ? op->first_id : 0);
}

static void export_call(void *context, const struct pass *pass, const struct trace_event *event) {
    struct exporter *exporter = context;
    const struct call *call = event->call;
    if (event->kind != TRACE_BEGIN || call->carried ||
        !is_in_window(exporter, call->start_ns, call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns))
        return;
    const char *range = range_tracker_name(pass->ranges, call); /* first, since it can deliver the row of a range */
    struct export_row *row = start_process_row(exporter, TABLE_CALLS, pass->process);
    add_id(row, call->id);
    add_id(row, call->parent ? call->parent->id : 0);
    row_integer(row, call->tid);
    row_text(row, call->function->name);
    row_text(row, note_text(call->function->library, "name"));
    row_integer(row, call->depth);
    row_integer(row, call->start_ns);
    row_optional(row, call_duration(call));
    add_result(row, call);
    add_work(row, pass, call);
    row_text(row, range);
    json_open(&exporter->scratch, NULL, '{');
    call_write_arguments(&exporter->scratch, pass->model, call);
    json_close(&exporter->scratch, '}');
    row_json(row, take_scratch(exporter));
    deliver(exporter);
}

static void export_allocation(void *context, const struct allocation *allocation) {
    struct exporter *exporter = context;
    if (!is_in_window(exporter, allocation->start_ns, allocation->end_ns))
        return;
    struct export_row *row = start_process_row(exporter, TABLE_ALLOCATIONS, exporter->process);
    add_id(row, allocation->call_id);
    row_text(row, allocation->function);
    row_text(row, allocation_kind_name(allocation->kind));
    row_optional(row, allocation->device);
    row_pointer(row, allocation->address);
    row_optional(row, allocation->bytes);
    row_integer(row, allocation->start_ns);
    row_optional(row, allocation->is_live ? -1 : allocation->end_ns);
    deliver(exporter);
}

static void export_range(void *context, const struct nvtx_range *range) {
    struct exporter *exporter = context;
    if (!is_in_window(exporter, range->start_ns, range->end_ns))
        return;
    struct export_row *row = start_process_row(exporter, TABLE_RANGES, exporter->process);
    row_integer(row, range->tid);
    row_text(row, range->name);
    row_optional(row, range->id ? -1 : (int64_t)range->depth);
    row_integer(row, range->start_ns);
    row_optional(row, range->has_end ? range->end_ns - range->start_ns : -1);
    deliver(exporter);
}

static void begin_process(void *context, const struct pass *pass) {
    struct exporter *exporter = context;
    exporter->process = pass->process;
    pass->memory->on_release = export_allocation;
    pass->ranges->on_close = export_range;
    pass->memory->context = pass->ranges->context = exporter;
}

static void export_process(void *context, const struct pass *pass) {
    struct exporter *exporter = context;
    const struct process *process = pass->process;
    const struct call_counts *counts = &pass->result->counts;
    struct export_row *row = start_process_row(exporter, TABLE_PROCESSES, process);
    row_optional(row, note_number(process->identity, "ppid", -1));
    process_add_command(&exporter->scratch.text, process);
    row_span(row, take_scratch(exporter));
    process_add_ending(&exporter->scratch.text, process);
    row_span(row, take_scratch(exporter));
    row_integer(row, process->start_ns);
    row_integer(row, process->end_ns);
    row_optional(row, (int64_t)process->file.header.start_realtime_ns);
    row_optional(row, (int64_t)counts->calls);
    row_optional(row, (int64_t)counts->errors);
    row_optional(row, (int64_t)counts->host_ns);
    row_optional(row, (int64_t)counts->wait_ns);
    row_optional(row, (int64_t)trace_file_retention(&process->file)->dropped_calls);
    row_optional(row, (int64_t)process->file.header.lost_calls);
    row_text(row, process->file.path);
    deliver(exporter);
}

static void export_function(struct exporter *exporter, const struct function_total *total) {
    struct export_row *row = start_row(exporter, TABLE_FUNCTIONS);
    row_text(row, total->name);
    row_optional(row, (int64_t)total->calls);
    row_optional(row, (int64_t)total->errors);
    row_optional(row, (int64_t)total->host_ns);
    row_optional(row, (int64_t)total->outermost_ns);
    deliver(exporter);
}

static void export_op(struct exporter *exporter, const struct ops *ops, const struct op *op) {
    struct export_row *row = start_row(exporter, TABLE_OPS);
    add_id(row, op->first_id);
    row_text(row, op->shape.kind);
    op_shape_add_text(&exporter->scratch.text, &op->shape);
    struct span shape = take_scratch(exporter);
    op->shape.field_count ? row_span(row, shape) : row_null(row);
    row_text(row, op->function);
    row_text(row, op->algorithm);
    row_optional(row, (int64_t)op->calls);
    row_optional(row, (int64_t)op->errors);
    row_optional(row, op_workspace(op));
    row_optional(row, op_flops(op));
    row_optional(row, op_host_ns(op));
    row_optional(row, op_device_ns(op));
    row_optional(row, (int64_t)op->timed_calls);
    op_write(&exporter->scratch, NULL, ops, op);
    row_json(row, take_scratch(exporter));
    deliver(exporter);
}

static void export_kernel(struct exporter *exporter, const struct kernel *kernel) {
    struct export_row *row = start_row(exporter, TABLE_KERNELS);
    char *name = kernel->symbol ? name_demangle(kernel->symbol) : NULL;
    row_text(row, name);
    row_text(row, kernel->symbol);
    row_optional(row, (int64_t)kernel->launches);
    row_optional(row, (int64_t)kernel->time.count);
    row_optional(row, kernel_device_ns(kernel));
    row_optional(row, distribution_percentile(&kernel->time, 50));
    row_optional(row, distribution_percentile(&kernel->time, 99));
    row_optional(row, distribution_percentile(&kernel->time, 100));
    row_text(row, source_name(kernel->source));
    deliver(exporter);
    free(name);
}

static void export_library(struct exporter *exporter, const struct library *library) {
    struct export_row *row = start_row(exporter, TABLE_LIBRARIES);
    row_text(row, library->name);
    row_text(row, library->path);
    row_text(row, library_version(library));
    row_text(row, library->requested_by);
    row_integer(row, library->failed);
    row_text(row, library->error);
    row_optional(row, (int64_t)library->processes);
    deliver(exporter);
}

static void export_finding(struct exporter *exporter, const struct finding *finding) {
    struct export_row *row = start_process_row(exporter, TABLE_FINDINGS, finding->process);
    row_text(row, finding_id(finding));
    row_text(row, severity_name(finding->severity));
    row_text(row, finding->title);
    for (size_t i = 0; i < finding->evidence.count; i++)
        text_format(&exporter->scratch.text, "%s\n", finding->evidence.items[i]);
    row_lines(row, take_scratch(exporter));
    finding_add_fix(&exporter->scratch.text, finding);
    row_lines(row, take_scratch(exporter));
    add_id(row, finding->call.id);
    row_optional(row, finding->time_ns);
    deliver(exporter);
}

static void export_caveat(void *exporter, const char *sentence) {
    row_text(start_row(exporter, TABLE_CAVEATS), sentence);
    deliver(exporter);
}

static void export_totals(struct exporter *exporter, const struct analysis *analysis) {
    for (size_t i = 0; i < analysis->totals.functions.count; i++)
        export_function(exporter, analysis->totals.functions.items[i]);
    for (size_t i = 0; i < analysis->ops.all.count; i++)
        export_op(exporter, &analysis->ops, analysis->ops.all.items[i]);
    for (size_t i = 0; wants(exporter, TABLE_KERNELS) && i < analysis->kernels.all.count; i++)
        export_kernel(exporter, analysis->kernels.all.items[i]);
    for (size_t i = 0; i < analysis->libraries.all.count; i++)
        export_library(exporter, analysis->libraries.all.items[i]);
    run_caveats(analysis->run, export_caveat, exporter);
}

void tables_export(const struct row_sink *sink, const struct run *run, struct interval window) {
    struct exporter exporter = {.sink = sink, .run = run, .window = window};
    struct diagnosis *diagnosis = wants(&exporter, TABLE_FINDINGS) ? diagnosis_new() : NULL;
    struct observer observers[] = {
        {.context = &exporter,
         .begin_process = begin_process,
         .event = wants(&exporter, TABLE_CALLS) ? export_call : NULL,
         .end_process = export_process},
        diagnosis ? diagnosis_observer(diagnosis) : (struct observer){0},
    };
    struct analysis analysis;
    analysis_read(&analysis, run, observers, COUNT_OF(observers));
    struct findings findings = diagnosis ? diagnosis_finish(diagnosis, &analysis) : (struct findings){0};
    export_totals(&exporter, &analysis);
    for (size_t i = 0; i < findings.all.count; i++)
        export_finding(&exporter, findings.all.items[i]);
    findings_free(&findings);
    analysis_free(&analysis);
    text_free(&exporter.row.texts);
    json_free(&exporter.scratch);
}
