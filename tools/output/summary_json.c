#include "tools/output/device_view.h"
#include "tools/output/kernel_view.h"
#include "tools/output/library_view.h"
#include "tools/output/op_view.h"
#include "tools/output/process_view.h"
#include "tools/output/rank_view.h"
#include "tools/output/summary_view.h"
#include "tools/output/timing_view.h"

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

static void function_write(struct json *json, const struct function_total *total) {
    json_open(json, NULL, '{');
    json_string(json, "function", total->name);
    json_unsigned(json, "calls", total->calls);
    json_unsigned(json, "errors", total->errors);
    json_unsigned(json, "host_ns", total->host_ns);
    json_unsigned(json, "outermost_ns", total->outermost_ns);
    json_open(json, "failures", '[');
    for (size_t i = 0; i < total->failures.count; i++) {
        const struct failure_total *failure = &total->failures.items[i];
        json_open(json, NULL, '{');
        json_integer(json, "status", failure->status);
        json_string(json, "status_name", failure->status_name);
        json_unsigned(json, "calls", failure->count);
        json_unsigned(json, "first_id", failure->first_id);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void process_analysis_write(struct json *json, const struct process_analysis *result) {
    json_open(json, NULL, '{');
    process_write(json, result->process);
    counts_write(json, &result->counts);
    json_optional(json, "driver_version", result->driver_version);
    json_close(json, '}');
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
    json_open(json, "functions", '[');
    for (size_t i = 0; i < analysis->totals.functions.count; i++)
        function_write(json, analysis->totals.functions.items[i]);
    json_close(json, ']');
    json_open(json, "processes", '[');
    for (size_t i = 0; i < analysis->processes.count; i++)
        process_analysis_write(json, &analysis->processes.items[i]);
    json_close(json, ']');
    json_unsigned(json, "clocks", run->clock_count);
    ranks_write(json, &analysis->ranks);
    devices_write(json, "devices", analysis);
    json_open(json, "top_ops", '[');
    for (size_t i = 0; i < analysis->ops.all.count && i < TOP_OPERATIONS; i++)
        op_write(json, NULL, &analysis->ops, analysis->ops.all.items[i]);
    json_close(json, ']');
    json_open(json, "top_kernels", '[');
    for (size_t i = 0; i < analysis->kernels.all.count && i < TOP_OPERATIONS; i++)
        kernel_write(json, NULL, &analysis->kernels, analysis->kernels.all.items[i]);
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
