#include "tools/analysis/step_window.h"
#include "tools/render/table_json.h"
#include "tools/views/device_view.h"
#include "tools/views/function_view.h"
#include "tools/views/kernel_view.h"
#include "tools/views/layer_view.h"
#include "tools/views/library_view.h"
#include "tools/views/line_view.h"
#include "tools/views/op_view.h"
#include "tools/views/process_table.h"
#include "tools/views/process_view.h"
#include "tools/views/rank_view.h"
#include "tools/views/summary_view.h"
#include "tools/views/time_view.h"
#include "tools/views/timing_view.h"

enum {
    TOP_OPERATIONS = 10
};

static void counts_write(struct json *json, const struct call_counts *counts) {
    json_unsigned(json, "calls", counts->calls);
    json_unsigned(json, "errors", counts->errors);
    json_unsigned(json, "in_flight", counts->in_flight);
    json_unsigned(json, "host_ns", counts->host_ns);
    json_unsigned(json, "wait_ns", counts->wait_ns);
}

static void timed_work_write(struct json *json, const char *key, const struct kernels *kernels) {
    static const char *const kinds[] = {[ACTIVITY_KERNEL] = "kernels",
                                        [ACTIVITY_COPY] = "copies",
                                        [ACTIVITY_MEMSET] = "memsets",
                                        [ACTIVITY_SPAN] = "whole_calls"};
    json_open(json, key, '{');
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        const struct activity_total *total = &kernels->timed[kind];
        json_open(json, kinds[kind], '{');
        json_unsigned(json, "count", total->count);
        json_optional(json, "device_ns", total->count ? (int64_t)(total->device_ns & INT64_MAX) : -1);
        json_unsigned(json, "unattributed", total->unattributed);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void devices_write(struct json *json, const char *key, const struct analysis *analysis) {
    json_open(json, key, '[');
    for (size_t i = 0; i < analysis->processes.count; i++) {
        struct device_owner owner = {&analysis->processes.items[i], &analysis->ops};
        for (size_t j = 0; j < owner.result->devices.all.count; j++)
            row_write(json, NULL, &device_table, &owner, owner.result->devices.all.items[j]);
    }
    json_close(json, ']');
}

static void answer_write(struct json *json, const struct analysis *analysis) {
    const struct process_analysis *stepping = analysis_stepping_process(analysis);
    struct line_rows rows = line_rows_of(&analysis->lines, (struct line_choice){0});
    json_unsigned(json, "steps", stepping ? stepping->steps.count : 0);
    json_optional(json, "step_ns", stepping ? stepping->steps.typical.figures[STEP_DURATION] : -1);
    line_rows_sort_by_time(&rows);
    struct time_rows parts = time_rows_of_job(analysis);
    json_open(json, "time", '[');
    for (size_t i = 0; i < parts.all.count; i++)
        row_write(json, NULL, &time_table, &parts, &parts.all.items[i]);
    json_close(json, ']');
    free(parts.all.items);
    json_open(json, "top_lines", '[');
    for (size_t i = 0; i < rows.all.count && i < TOP_OPERATIONS; i++)
        row_write(json, NULL, &line_table, &rows, rows.all.items[i]);
    json_close(json, ']');
    line_rows_free(&rows);
    phases_write(json, "phases", &analysis->lines.layers.total);
}

static void caveat_write(void *json, const char *sentence) {
    json_string(json, NULL, sentence);
}

void summary_write(struct json *json, const char *key, const struct analysis *analysis) {
    const struct run *run = analysis->run;
    json_open(json, key, '{');
    json_string(json, "run", run->name);
    json_string(json, "job", run->job);
    json_unsigned(json, "start_realtime_ns", run->start_realtime_ns);
    json_integer(json, "duration_ns", run_duration(run));
    counts_write(json, &analysis->counts);
    json_unsigned(json, "dropped_calls", analysis->dropped_calls);
    json_unsigned(json, "lost_calls", analysis->lost_calls);
    answer_write(json, analysis);
    json_open(json, "functions", '[');
    for (size_t i = 0; i < analysis->totals.functions.count; i++)
        row_write(json, NULL, &function_table, &analysis->counts, analysis->totals.functions.items[i]);
    json_close(json, ']');
    json_open(json, "processes", '[');
    for (size_t i = 0; i < analysis->processes.count; i++)
        row_write(json, NULL, &process_table, NULL, &analysis->processes.items[i]);
    json_close(json, ']');
    json_unsigned(json, "clocks", run->clock_count);
    json_open(json, "ranks", '[');
    for (size_t i = 0; i < analysis->ranks.all.count; i++)
        row_write(json, NULL, &rank_table, &analysis->ranks, analysis->ranks.all.items[i]);
    json_close(json, ']');
    json_optional(json, "straggler", analysis->ranks.straggler ? analysis->ranks.straggler->number : -1);
    devices_write(json, "devices", analysis);
    json_open(json, "top_ops", '[');
    for (size_t i = 0; i < analysis->ops.all.count && i < TOP_OPERATIONS; i++)
        row_write(json, NULL, &op_table, &analysis->ops, analysis->ops.all.items[i]);
    json_close(json, ']');
    json_open(json, "top_kernels", '[');
    for (size_t i = 0; i < analysis->kernels.all.count && i < TOP_OPERATIONS; i++)
        row_write(json, NULL, &kernel_table, &analysis->kernels, analysis->kernels.all.items[i]);
    json_close(json, ']');
    timed_work_write(json, "timed_work", &analysis->kernels);
    timing_write(json, "timing", &analysis->timing);
    json_open(json, "libraries", '[');
    for (size_t i = 0; i < analysis->libraries.all.count; i++)
        library_write(json, analysis->libraries.all.items[i]);
    json_close(json, ']');
    json_open(json, "caveats", '[');
    run_caveats(run, caveat_write, json);
    json_close(json, ']');
    json_close(json, '}');
}
