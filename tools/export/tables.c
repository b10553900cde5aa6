#include "tools/export/tables.h"

#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/views/call_view.h"
#include "tools/views/function_view.h"
#include "tools/views/kernel_view.h"
#include "tools/views/layer_view.h"
#include "tools/views/library_view.h"
#include "tools/views/line_view.h"
#include "tools/views/memory_view.h"
#include "tools/views/op_view.h"
#include "tools/views/process_table.h"
#include "tools/views/process_view.h"
#include "tools/views/range_view.h"
#include "tools/views/rank_view.h"
#include "tools/views/step_view.h"
#include "tools/views/time_view.h"

struct origin {
    const char *run, *host;
    int64_t rank, pid;
};

static const struct column origin_columns[] = {
    {"run", "run", UNIT_TEXT, MEMBER(origin, run), "the name of the run"},
    {"host", "host", UNIT_TEXT, MEMBER(origin, host), "the machine of the process"},
    {"rank", "rank", UNIT_ID, MEMBER(origin, rank), "of the process"},
    {"pid", "pid", UNIT_ID, MEMBER(origin, pid), "the process"},
};

static const struct table of_run = {.name = "run", .columns = origin_columns, .column_count = 1};
static const struct table of_process = {.name = "process", COLUMNS(origin_columns)};

static const struct column caveat_columns[] = {{"caveat", "caveat", UNIT_TEXT, GET(get_characters), "one sentence"}};

const struct table caveat_table = {
    .name = "caveats",
    .meaning = "A way in which a trace is incomplete. `summary` has the sentences as a list.",
    COLUMNS(caveat_columns),
};

static const struct {
    const struct table *table, *origin;
    unsigned analyses;
} exported[] = {
    {&call_table, &of_process, ANALYSE_OPS | ANALYSE_RANGES},
    {&function_table, &of_run, 0},
    {&op_table, &of_run, ANALYSE_OPS},
    {&kernel_table, &of_run, ANALYSE_KERNELS},
    {&launch_table, &of_process, ANALYSE_KERNELS},
    {&step_table, &of_process, ANALYSE_STEPS},
    {&time_table, &of_run, ANALYSE_TIME},
    {&line_table, &of_run, ANALYSE_LINES},
    {&layer_table, &of_run, ANALYSE_KERNELS | ANALYSE_WORK},
    {&memory_table, &of_process, ANALYSE_WORK | ANALYSE_OPS},
    {&allocation_table, &of_process, ANALYSE_MEMORY},
    {&range_table, &of_process, ANALYSE_RANGES},
    {&library_table, &of_run, ANALYSE_LIBRARIES},
    {&rank_table, &of_run, ANALYSE_RANKS},
    {&process_table, &of_process, ANALYSE_QUEUES},
    {&finding_table, &of_process, ANALYSE_ALL},
    {&caveat_table, &of_run, 0},
};

const struct table *table_origin(const struct table *table) {
    for (size_t i = 0; i < COUNT_OF(exported); i++)
        if (exported[i].table == table)
            return exported[i].origin;
    return NULL;
}

struct exporter {
    const struct sheet_sink *sink;
    struct sheet sheets[COUNT_OF(exported)]; /* of the tables that are wanted */
    size_t sheet_count;
    unsigned analyses;
    struct window window;    /* of the current process */
    struct analysis earlier; /* the steps, which a launch needs before its process is over */
    struct origin origin;
};

static struct sheet *sheet_of(struct exporter *exporter, const struct table *table) {
    for (size_t i = 0; i < exporter->sheet_count; i++)
        if (exporter->sheets[i].table == table)
            return &exporter->sheets[i];
    return NULL;
}

static void deliver(struct exporter *exporter, const struct table *table, const void *whole, const void *row) {
    struct sheet *sheet = sheet_of(exporter, table);
    if (!sheet)
        return;
    sheet_fill(sheet, &exporter->origin, whole, row);
    exporter->sink->take(exporter->sink->context, sheet);
}

static void set_process(struct exporter *exporter, const struct process *process) {
    exporter->origin.host = process ? note_text(process->identity, FIELD(process, host)) : NULL;
    exporter->origin.rank = process ? process->rank : -1;
    exporter->origin.pid = process ? (int64_t)process->pid : -1;
}

static bool is_in_window(const struct exporter *exporter, int64_t start_ns, int64_t end_ns) {
    return window_overlaps(exporter->window, start_ns, end_ns);
}

static void export_call(void *exporter, const struct pass *pass, const struct trace_event *event) {
    const struct call *call = event->call;
    if (event->kind != TRACE_BEGIN || call->is_uncounted ||
        !is_in_window(exporter, call->start_ns, call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns))
        return;
    const struct op *op = op_tracker_find(pass->ops, call->lane, call->serial);
    bool is_own = op && !(call->parent && op_tracker_find(pass->ops, call->lane, call->parent->serial));
    struct call_setting setting = {pass->model, call_place(&pass->model->objects, call),
                                   range_tracker_name(pass->ranges, call), is_own ? op->first_id : 0};
    deliver(exporter, &call_table, &setting, call);
}

static void export_launch(void *context, const struct pass *pass, const struct trace_event *event) {
    struct exporter *exporter = context;
    if (event->kind == TRACE_ACTIVITY && pass->attribution->kernel)
        deliver(exporter, &launch_table, pass->process,
                &(struct timed_launch){
                    .process = pass->process,
                    .activity = event->activity,
                    .attribution = *pass->attribution,
                    .steps = &exporter->earlier.processes.items[pass->analysis->processes.count - 1].steps});
}

static void export_allocation(void *exporter, const struct allocation *allocation) {
    if (is_in_window(exporter, allocation->start_ns, allocation->end_ns))
        deliver(exporter, &allocation_table, NULL, allocation);
}

static void export_range(void *exporter, const struct nvtx_range *range) {
    if (is_in_window(exporter, range->start_ns, range->end_ns))
        deliver(exporter, &range_table, NULL, range);
}

static void begin_process(void *context, const struct pass *pass) {
    struct exporter *exporter = context;
    set_process(exporter, pass->process);
    pass->process->window.takes_overlaps = true;
    exporter->window = pass->process->window;
    pass->memory->on_release = export_allocation;
    pass->ranges->on_close = export_range;
    pass->memory->context = pass->ranges->context = exporter;
}

static void export_process(struct exporter *exporter, const struct device_owner *owner) {
    const struct devices *devices = &owner->result->devices;
    set_process(exporter, owner->result->process);
    deliver(exporter, &process_table, NULL, owner->result);
    for (size_t i = 0; i < owner->result->steps.rows.count; i++)
        deliver(exporter, &step_table, owner->result, &owner->result->steps.rows.items[i]);
    for (size_t i = 0; i < devices->all.count; i++)
        if (devices->all.items[i]->is_used)
            deliver(exporter, &memory_table, owner, devices->all.items[i]);
}

static void export_caveat(void *exporter, const char *sentence) {
    deliver(exporter, &caveat_table, NULL, sentence);
}

static void export_time(struct exporter *exporter, const struct analysis *analysis) {
    struct result_list results = accounted_processes(analysis);
    for (size_t i = 0; i < results.count; i++) {
        struct time_rows rows = time_rows_of((struct result_list){&results.items[i], 1}, true);
        for (size_t j = 0; j < rows.all.count; j++)
            deliver(exporter, &time_table, &rows, &rows.all.items[j]);
        free(rows.all.items);
    }
    free(results.items);
}

static void export_totals(struct exporter *exporter, const struct analysis *analysis) {
    for (size_t i = 0; i < analysis->processes.count; i++)
        export_process(exporter, &(struct device_owner){&analysis->processes.items[i], &analysis->ops});
    for (size_t i = 0; i < analysis->totals.functions.count; i++)
        deliver(exporter, &function_table, &analysis->counts, analysis->totals.functions.items[i]);
    for (size_t i = 0; i < analysis->ops.all.count; i++)
        deliver(exporter, &op_table, &analysis->ops, analysis->ops.all.items[i]);
    for (size_t i = 0; i < analysis->kernels.all.count; i++)
        deliver(exporter, &kernel_table, &analysis->kernels, analysis->kernels.all.items[i]);
    for (size_t i = 0; i < analysis->libraries.all.count; i++)
        deliver(exporter, &library_table, NULL, analysis->libraries.all.items[i]);
    for (size_t i = 0; i < analysis->ranks.all.count; i++)
        deliver(exporter, &rank_table, &analysis->ranks, analysis->ranks.all.items[i]);
    struct line_rows lines = line_rows_of(&analysis->lines, (struct line_choice){0});
    for (size_t i = 0; i < lines.all.count; i++)
        deliver(exporter, &line_table, &lines, lines.all.items[i]);
    line_rows_free(&lines);
    struct layer_rows layers = layer_rows_of(&analysis->lines.layers, false);
    for (size_t i = 0; i < layers.all.count; i++)
        deliver(exporter, &layer_table, &layers, &layers.all.items[i]);
    layer_rows_free(&layers);
    export_time(exporter, analysis);
    run_caveats(analysis->run, export_caveat, exporter);
}

static void export_run(struct exporter *exporter, const struct run *run) {
    struct diagnosis *diagnosis = sheet_of(exporter, &finding_table) ? diagnosis_new() : NULL;
    struct observer observers[] = {
        {.context = exporter,
         .begin_process = begin_process,
         .event = sheet_of(exporter, &call_table) ? export_call : NULL},
        {.context = exporter, .event = sheet_of(exporter, &launch_table) ? export_launch : NULL},
        diagnosis ? diagnosis_observer(diagnosis) : (struct observer){0},
    };
    struct analysis analysis;
    exporter->origin.run = run->name;
    exporter->earlier = (struct analysis){0};
    if (sheet_of(exporter, &launch_table))
        analysis_read(&exporter->earlier, run, ANALYSE_STEPS, NULL, 0);
    analysis_read(&analysis, run, exporter->analyses, observers, COUNT_OF(observers));
    struct findings findings = diagnosis ? diagnosis_finish(diagnosis, &analysis) : (struct findings){0};
    export_totals(exporter, &analysis);
    for (size_t i = 0; i < findings.all.count; i++) {
        set_process(exporter, findings.all.items[i]->process);
        deliver(exporter, &finding_table, NULL, findings.all.items[i]);
    }
    findings_free(&findings);
    analysis_free(&analysis);
    analysis_free(&exporter->earlier);
}

void tables_export(const struct sheet_sink *sink, const struct runs *runs, const char *only) {
    struct exporter exporter = {.sink = sink};
    for (size_t i = 0; i < COUNT_OF(exported); i++) {
        if (only && strcmp(only, exported[i].table->name) != 0)
            continue;
        struct sheet *sheet = &exporter.sheets[exporter.sheet_count++];
        sheet_init(sheet, exported[i].origin, exported[i].table);
        sink->begin(sink->context, sheet);
        exporter.analyses |= exported[i].analyses;
    }
    for (size_t i = 0; i < runs->count; i++)
        export_run(&exporter, runs->items[i]);
    for (size_t i = 0; i < exporter.sheet_count; i++)
        sheet_free(&exporter.sheets[i]);
}
