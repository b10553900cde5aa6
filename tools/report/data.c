#include "tools/report/data.h"

#include "common/version.h"
#include "tools/analysis/step_window.h"
#include "tools/analysis/window.h"
#include "tools/crash/crash_view.h"
#include "tools/diagnose/all_clear.h"
#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/report/flames.h"
#include "tools/report/overview.h"
#include "tools/views/function_view.h"
#include "tools/views/kernel_view.h"
#include "tools/views/layer_view.h"
#include "tools/views/library_view.h"
#include "tools/views/line_view.h"
#include "tools/views/memory_view.h"
#include "tools/views/op_view.h"
#include "tools/views/process_table.h"
#include "tools/views/process_view.h"
#include "tools/views/rank_view.h"
#include "tools/views/step_view.h"
#include "tools/views/summary_view.h"
#include "tools/views/time_view.h"

/* About a dozen lists of at most this size, and the flame graphs, keep the page under 5 MB, whatever the trace holds.
 */
enum {
    LIST_BYTES = 300 * 1000,
    LONGEST_SENTENCE = 1000,
    FRAME_NAME_WIDTH = 140,
    KERNEL_NAME_WIDTH = 150,
    MOST_FRAMES = 64,
    MOST_CRASHES = 3,
    MOST_DEVICES = 16,
    MOST_STEP_BARS = 500,
};

/* {"items": [...], "omitted": N}. An item that does not fit is taken back. */
struct list {
    struct json *json;
    size_t limit, kept_length, count, omitted;
};

static struct list list_start(struct json *json) {
    json_open(json, "items", '[');
    return (struct list){.json = json, .limit = json->text.length + LIST_BYTES, .kept_length = json->text.length};
}

static struct list list_open(struct json *json, const char *key) {
    json_open(json, key, '{');
    return list_start(json);
}

static void list_end_item(struct list *list) {
    bool fits = list->json->text.length <= list->limit;
    list->count += fits;
    list->omitted += !fits;
    list->json->text.length = list->kept_length = fits ? list->json->text.length : list->kept_length;
    list->json->after_value = list->count > 0;
}

static void list_close(const struct list *list, size_t also_omitted) {
    json_close(list->json, ']');
    json_unsigned(list->json, "omitted", list->omitted + also_omitted);
    json_close(list->json, '}');
}

/* Writes the text, and empties it. */
static void sentence_write(struct json *json, const char *key, struct text *text) {
    text->length = text->length < LONGEST_SENTENCE ? text->length : LONGEST_SENTENCE;
    json_span(json, key, text_span(text));
    text_free(text);
}

static void caveat_write(void *list, const char *sentence) {
    json_string(((struct list *)list)->json, NULL, sentence);
    list_end_item(list);
}

static void headline_write(struct json *json, const struct analysis *analysis) {
    const struct process *process = summary_main_process(analysis);
    struct text text = {0};
    json_string(json, "version", GPUTRACE_VERSION);
    process_add_command(&text, process);
    sentence_write(json, "command", &text);
    process_add_ending(&text, process);
    sentence_write(json, "ending", &text);
    json_bool(json, "ended_badly", process_ended_badly(process));
    text_add(&text, analysis->run->job ? analysis->run->job : "");
    sentence_write(json, "job", &text);
    if (analysis->ranks.straggler)
        straggler_add_text(&text, &analysis->ranks);
    sentence_write(json, "straggler", &text);
    json_unsigned(json, "start_realtime_ms", analysis->run->start_realtime_ns / 1000000);
    json_integer(json, "duration_ns", run_duration(analysis->run));
    json_optional(json, "since_ns", process->window.is_set ? window_interval(process).start_ns : -1);
    json_optional(json, "until_ns", process->window.is_set ? window_interval(process).end_ns : -1);
    json_string(json, "estimate_mark", timing_mark(&analysis->timing));
    json_unsigned(json, "clocks", analysis->run->clock_count);
    json_unsigned(json, "calls", analysis->counts.calls);
    json_unsigned(json, "errors", analysis->counts.errors);
    json_unsigned(json, "host_ns", analysis->counts.host_ns);
    json_unsigned(json, "launches", analysis->kernels.launches);
    struct list list = list_open(json, "caveats");
    run_caveats(analysis->run, caveat_write, &list);
    list_close(&list, 0);
}

static void findings_write(struct json *json, const struct findings *findings, const struct analysis *analysis) {
    struct text text = {0};
    all_clear_add_text(&text, findings, analysis);
    sentence_write(json, "all_clear", &text);
    json_bool(json, "failures_matter", findings_blame_a_failure(findings));
    struct list list = list_open(json, "findings");
    for (size_t i = 0; i < findings->all.count; i++, list_end_item(&list))
        finding_write(json, NULL, findings->all.items[i]);
    list_close(&list, 0);
}

static void crash_call_write(struct json *json, const struct kept_call *call) {
    json_string(json, "function", call ? call->function : NULL);
    json_open(json, "arguments", '[');
    for (size_t i = 0; call && i < call->arguments.count; i++) {
        const char *suspicion = NULL;
        for (size_t j = 0; j < call->suspects.count; j++)
            suspicion = call->suspects.items[j].parameter == (int)i ? call->suspects.items[j].reason : suspicion;
        json_open(json, NULL, '{');
        json_string(json, "name", call->arguments.items[i].name);
        json_string(json, "value", call->arguments.items[i].value);
        json_string(json, "suspicion", suspicion);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void crash_summary_write(struct json *json, const struct crash *crash) {
    struct text text = {0};
    json_open(json, NULL, '{');
    crash_add_headline(&text, crash);
    sentence_write(json, "headline", &text);
    crash_add_cause(&text, crash);
    sentence_write(json, "cause", &text);
    crash_call_write(json, crash_call(crash));
    json_unsigned(json, "frame_count", crash->backtrace.frames.count);
    json_open(json, "frames", '[');
    for (size_t i = 0; i < crash->backtrace.frames.count && i < MOST_FRAMES; i++) {
        frame_add_text(&text, &crash->backtrace.frames.items[i], FRAME_NAME_WIDTH);
        sentence_write(json, NULL, &text);
    }
    json_close(json, ']');
    json_open(json, "python", '[');
    for (size_t i = 0; i < crash->python.count && i < MOST_FRAMES; i++) {
        const struct python_frame *frame = &crash->python.items[i];
        text_format(&text, "%s at %s", or_unknown(frame->function), or_unknown(frame->file));
        if (frame->line)
            text_format(&text, ":%d", frame->line);
        sentence_write(json, NULL, &text);
    }
    json_close(json, ']');
    json_bool(json, "python_is_of_main_thread", crash->python_is_of_main_thread);
    json_open(json, "last_calls", '[');
    for (size_t i = 0; i < crash->recent.count; i++) {
        text_add(&text, crash->recent.items[i].line);
        sentence_write(json, NULL, &text);
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void crashes_write(struct json *json, const struct crashes *crashes) {
    struct list list = list_open(json, "crashes");
    size_t shown = 0;
    for (; shown < crashes->all.count && shown < MOST_CRASHES; shown++, list_end_item(&list))
        crash_summary_write(json, crashes->all.items[shown]);
    list_close(&list, crashes->all.count - shown);
}

static void overview_write(struct json *json, const struct overview *overview) {
    struct list list = list_open(json, "timeline");
    for (size_t i = 0; i < overview->strips.count; i++, list_end_item(&list))
        strip_write(json, overview->strips.items[i]);
    list_close(&list, overview->omitted);
}

/* Each bar has the means of one or more steps. */
static void steps_write(struct json *json, const struct analysis *analysis) {
    const struct process_analysis *result = analysis_stepping_process(analysis);
    if (!result) {
        json_null(json, "steps");
        return;
    }
    const struct steps *steps = &result->steps;
    size_t stride = (steps->rows.count + MOST_STEP_BARS - 1) / MOST_STEP_BARS;
    char *headline = steps_headline(steps);
    json_open(json, "steps", '{');
    json_string(json, "headline", headline);
    json_integer(json, "typical_ns", steps->typical.figures[STEP_DURATION]);
    json_open(json, "bars", '[');
    for (size_t i = 0; i < steps->rows.count; i += stride) {
        struct step sum = steps_sum(steps, i, i + stride < steps->rows.count ? i + stride : steps->rows.count);
        json_open(json, NULL, '{');
        json_unsigned(json, "step", sum.number);
        json_unsigned(json, "count", sum.count);
        json_integer(json, "duration_ns", step_mean(&sum, STEP_DURATION));
        json_integer(json, "busy_ns", step_mean(&sum, STEP_BUSY));
        json_bool(json, "is_estimate", sum.is_estimate);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
    free(headline);
}

struct used_device {
    const struct process_analysis *result;
    const struct device *device;
};

static int compare_pressure(const void *left, const void *right) {
    const struct device *a = ((const struct used_device *)left)->device,
                        *b = ((const struct used_device *)right)->device;
    return a->failed != b->failed ? COMPARE(b->failed, a->failed) : COMPARE(b->usage.peak_bytes, a->usage.peak_bytes);
}

static void devices_memory_write(struct json *json, const struct analysis *analysis) {
    VECTOR(struct used_device) used = {0};
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        for (size_t j = 0; j < result->devices.all.count; j++)
            if (result->devices.all.items[j]->usage.allocations || result->devices.all.items[j]->failed)
                *VECTOR_PUSH(used) = (struct used_device){result, result->devices.all.items[j]};
    }
    VECTOR_SORT(used, compare_pressure);
    struct list list = list_open(json, "memory");
    size_t shown = 0;
    for (; shown < used.count && shown < MOST_DEVICES; shown++, list_end_item(&list))
        page_row_write(json, &memory_table, &(struct device_owner){used.items[shown].result, &analysis->ops}, NULL,
                       used.items[shown].device);
    list_close(&list, used.count - shown);
    free(used.items);
}

/* A list under the table's name. */
static struct list table_open(struct json *json, const struct table *table) {
    json_open(json, table->name, '{');
    page_columns_write(json, "columns", table);
    return list_start(json);
}

static void tables_write(struct json *json, const struct analysis *analysis) {
    struct list list = table_open(json, &op_table);
    for (size_t i = 0; i < analysis->ops.all.count; i++, list_end_item(&list))
        page_row_write(json, &op_table, &analysis->ops, NULL, analysis->ops.all.items[i]);
    list_close(&list, 0);
    struct kernel_layout layout = {0};
    for (size_t i = 0; i < analysis->kernels.all.count; i++)
        kernel_names_add(&layout.names, analysis->kernels.all.items[i]);
    kernel_names_shorten(&layout.names, KERNEL_NAME_WIDTH);
    list = table_open(json, &kernel_table);
    for (size_t i = 0; i < analysis->kernels.all.count; i++, list_end_item(&list))
        page_row_write(json, &kernel_table, &analysis->kernels, &layout, analysis->kernels.all.items[i]);
    list_close(&list, 0);
    kernel_names_free(&layout.names);
    struct time_rows parts = time_rows_of_job(analysis);
    list = table_open(json, &time_table);
    for (size_t i = 0; i < parts.all.count; i++, list_end_item(&list))
        page_row_write(json, &time_table, &parts, NULL, &parts.all.items[i]);
    list_close(&list, 0);
    free(parts.all.items);
    struct line_rows lines = line_rows_of(&analysis->lines, (struct line_choice){0});
    list = table_open(json, &line_table);
    for (size_t i = 0; i < lines.all.count; i++, list_end_item(&list))
        page_row_write(json, &line_table, &lines, NULL, lines.all.items[i]);
    list_close(&list, 0);
    line_rows_free(&lines);
    struct layer_rows layers = layer_rows_of(&analysis->lines.layers, true);
    list = table_open(json, &layer_table);
    for (size_t i = 0; i < layers.all.count; i++, list_end_item(&list))
        page_row_write(json, &layer_table, &layers, NULL, &layers.all.items[i]);
    list_close(&list, 0);
    layer_rows_free(&layers);
    list = table_open(json, &function_table);
    for (size_t i = 0; i < analysis->totals.functions.count; i++, list_end_item(&list))
        page_row_write(json, &function_table, &analysis->counts, NULL, analysis->totals.functions.items[i]);
    list_close(&list, 0);
    list = table_open(json, &rank_table);
    for (size_t i = 0; i < analysis->ranks.all.count; i++, list_end_item(&list))
        page_row_write(json, &rank_table, &analysis->ranks, NULL, analysis->ranks.all.items[i]);
    list_close(&list, 0);
    list = table_open(json, &library_table);
    for (size_t i = 0; i < analysis->libraries.all.count; i++, list_end_item(&list))
        page_row_write(json, &library_table, NULL, NULL, analysis->libraries.all.items[i]);
    list_close(&list, 0);
}

void report_data_write(struct json *json, const struct run *run) {
    struct analysis analysis;
    struct crashes crashes = {0};
    struct overview overview = {0};
    struct diagnosis *diagnosis = diagnosis_new();
    struct observer observers[] = {diagnosis_observer(diagnosis), overview_observer(&overview)};
    analysis_read(&analysis, run, ANALYSE_ALL, observers, COUNT_OF(observers));
    struct findings findings = diagnosis_finish(diagnosis, &analysis);
    crashes_read(&crashes, run);
    json_open(json, NULL, '{');
    headline_write(json, &analysis);
    findings_write(json, &findings, &analysis);
    crashes_write(json, &crashes);
    overview_write(json, &overview);
    devices_memory_write(json, &analysis);
    steps_write(json, &analysis);
    flames_write(json, "flames", &analysis.lines);
    layer_flames_write(json, "layer_flames", &analysis.lines.layers);
    tables_write(json, &analysis);
    json_close(json, '}');
    findings_free(&findings);
    overview_free(&overview);
    crashes_free(&crashes);
    analysis_free(&analysis);
}
