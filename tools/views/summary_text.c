#include "tools/analysis/op_folding.h"
#include "tools/analysis/step_window.h"
#include "tools/analysis/window.h"
#include "tools/render/units.h"
#include "tools/trace/fate.h"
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
#include "tools/views/step_view.h"
#include "tools/views/summary_view.h"
#include "tools/views/time_view.h"

enum {
    BRIEF_ROWS = 5
};

const struct process *summary_main_process(const struct analysis *analysis) {
    const struct process_analysis *chosen = &analysis->processes.items[0];
    for (size_t i = 1; i < analysis->processes.count; i++) {
        const struct process_analysis *other = &analysis->processes.items[i];
        int order = fates_compare(other->process, chosen->process);
        if (order > 0 || (order == 0 && other->counts.calls > chosen->counts.calls))
            chosen = other;
    }
    return chosen->process;
}

/* Healthy programs try calls that fail. Whether one did harm in a run that ended well is for the findings to say. */
static bool got_past_failures(const struct analysis *analysis) {
    return !process_ended_badly(summary_main_process(analysis));
}

static void print_exception(const struct terminal *terminal, const struct uncaught *exception) {
    if (!exception->type)
        return;
    char *headline = exception_headline(exception);
    terminal_line(terminal, STYLE_PLAIN, "%s%s%s%s", exception->stack ? "At " : "",
                  exception->stack ? exception->stack->site->label : "", exception->stack ? ", " : "", headline);
    free(headline);
}

void summary_print_headline(const struct terminal *terminal, const struct analysis *analysis) {
    const struct process *process = summary_main_process(analysis);
    const struct call_counts *counts = &analysis->counts;
    struct text line = {0};
    process_add_command(&line, process);
    if (process->rank != NO_RANK)
        text_format(&line, " (rank %d, pid %u) ", process->rank, process->pid);
    else
        text_format(&line, " (pid %u) ", process->pid);
    process_add_ending(&line, process);
    terminal_line(terminal, process_ended_badly(process) ? STYLE_ERROR : STYLE_BOLD, "%s %s %s", text_string(&line),
                  process_is_imported(process) ? "for" : "after",
                  unit_duration(process->end_ns - process->start_ns).text);
    for (size_t i = 0; i < analysis->processes.count; i++)
        if (analysis->processes.items[i].process == process)
            print_exception(terminal, &analysis->processes.items[i].exception);
    line.length = 0;
    if (process->window.is_set)
        text_format(&line, "From %s s to %s s, ", unit_time(window_interval(process).start_ns).text,
                    unit_time(window_interval(process).end_ns).text);
    text_format(&line, "%s GPU call%s", unit_count((int64_t)counts->calls).text, plural(counts->calls));
    if (analysis->processes.count > 1)
        text_format(&line, " in %s processes", unit_count((int64_t)analysis->processes.count).text);
    if (counts->calls)
        text_format(&line, " took %s of host time; %s failed", unit_duration((int64_t)counts->host_ns).text,
                    counts->errors ? unit_count((int64_t)counts->errors).text : "none");
    if (counts->errors && got_past_failures(analysis))
        text_add(&line, ", and the program went on");
    if (counts->in_flight)
        text_format(&line, "; %s did not return", unit_count((int64_t)counts->in_flight).text);
    terminal_line(terminal, STYLE_PLAIN, "%s.", text_string(&line));
    straggler_print(terminal, &analysis->ranks);
    text_free(&line);
}

static void print_failed_calls(const struct terminal *terminal, const struct analysis *analysis,
                               struct excerpt excerpt) {
    const struct totals *totals = &analysis->totals;
    struct listing listing = listing_begin(&failure_table, excerpt, NULL);
    for (size_t i = 0; i < totals->functions.count; i++) {
        const struct function_total *total = totals->functions.items[i];
        for (size_t j = 0; j < total->failures.count; j++)
            listing_add(&listing, total, &total->failures.items[j]);
    }
    listing_print(&listing, terminal,
                  got_past_failures(analysis) ? "Failed calls, after which the program went on" : "Failed calls");
}

static void print_failed_loads(const struct terminal *terminal, const struct libraries *libraries, size_t rows) {
    size_t count = 0;
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        if (!library->failed || library->superseded || library->uses)
            continue;
        if (!count)
            terminal_heading(terminal, "Failed loads");
        if (count++ < rows)
            library_print_failure(terminal, library, false);
    }
    print_rest(terminal, count, rows);
}

static void print_functions(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    struct listing listing = listing_begin(&function_table, excerpt, NULL);
    for (size_t i = 0; i < analysis->totals.functions.count; i++)
        listing_add(&listing, &analysis->counts, analysis->totals.functions.items[i]);
    listing_print(&listing, terminal, "Host time by function, nested calls included");
}

static void print_processes(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    struct listing listing = listing_begin(&process_table, excerpt, NULL);
    if (analysis->run->clock_count < 2)
        listing_leave_out(&listing, "host");
    for (size_t i = 0; i < analysis->processes.count; i++)
        listing_add(&listing, NULL, &analysis->processes.items[i]);
    listing_print(&listing, terminal, "Processes");
    if (analysis->run->clock_count > 1)
        terminal_line(terminal, STYLE_DIM, "Times on these %zu machines agree only as well as their wall clocks do.",
                      analysis->run->clock_count);
}

static void print_libraries(const struct terminal *terminal, const struct analysis *analysis) {
    bool any_loaded = false;
    int64_t driver = -1;
    for (size_t i = 0; i < analysis->libraries.all.count; i++)
        any_loaded |= !analysis->libraries.all.items[i]->failed;
    for (size_t i = 0; driver < 0 && i < analysis->processes.count; i++)
        driver = analysis->processes.items[i].driver_version;
    if (any_loaded)
        terminal_heading(terminal, "Libraries");
    libraries_print_loaded(terminal, &analysis->libraries, true);
    if (driver > 0)
        terminal_line(terminal, STYLE_PLAIN, "The driver supports CUDA %s.", unit_cuda_version(driver).text);
}

static void print_operations(const struct terminal *terminal, const struct ops *ops, struct excerpt excerpt) {
    if (ops->all.count)
        terminal_heading(terminal, "Operations");
    struct ops folded = ops_fold(ops);
    ops_print(terminal, &folded, excerpt, true);
    folded_ops_free(&folded);
}

static void print_kernels(const struct terminal *terminal, const struct kernels *kernels, struct excerpt excerpt) {
    if (!kernels->timed[ACTIVITY_KERNEL].count)
        return;
    terminal_heading(terminal, "Kernels");
    kernels_print(terminal, kernels, excerpt, KERNELS_BRIEF);
}

/* Time that a library spent by itself, as in an import, has no line to change. */
static bool is_worth_naming(const struct line_row *row) {
    return row->site && (row->site->is_installed ? row->cost.device_ns : line_time_ns(row));
}

static void print_time(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    struct time_rows rows = time_rows_of_job(analysis);
    if (rows.steps && analysis_stepping_process(analysis)->steps.source)
        time_print(terminal, &rows, excerpt, "Where the steps' time went");
    free(rows.all.items);
}

/* The step time, where it goes, and the lines that cost most. */
static void print_answer(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    const struct process_analysis *stepping = analysis_stepping_process(analysis);
    struct line_rows rows = line_rows_of(&analysis->lines, (struct line_choice){0});
    struct listing listing = listing_begin(&line_table, excerpt, "label,device_ns,share,wait_ns,host_ns,text");
    if (stepping) {
        char *headline = steps_headline(&stepping->steps);
        terminal_blank(terminal);
        terminal_line(terminal, STYLE_BOLD, "%s", headline);
        free(headline);
    }
    print_time(terminal, analysis, excerpt);
    rows.shows_source = true;
    line_rows_sort_by_time(&rows);
    for (size_t i = 0; i < rows.all.count && listing.count < BRIEF_ROWS; i++)
        if (is_worth_naming(rows.all.items[i]))
            listing_add(&listing, &rows, rows.all.items[i]);
    listing_print(&listing, terminal, "Top lines");
    const struct site *dominant = line_rows_dominant(&rows);
    if (dominant && !layers_print_top(terminal, &analysis->lines.layers, BRIEF_ROWS))
        lines_print_inside(terminal, &analysis->lines, dominant, BRIEF_ROWS);
    if (dominant)
        phases_print(terminal, &analysis->lines.layers.total);
    line_rows_free(&rows);
}

void summary_print_brief(const struct terminal *terminal, const struct analysis *analysis) {
    const struct excerpt brief = {BRIEF_ROWS, NULL};
    summary_print_headline(terminal, analysis);
    print_answer(terminal, analysis, brief);
    if (!got_past_failures(analysis))
        print_failed_calls(terminal, analysis, brief);
    if (!analysis->counts.calls)
        print_failed_loads(terminal, &analysis->libraries, brief.rows);
    devices_print(terminal, analysis, brief);
    busy_print(terminal, analysis, brief);
    if (analysis->ops.all.count)
        print_operations(terminal, &analysis->ops, brief);
    else if (analysis->kernels.timed[ACTIVITY_KERNEL].count)
        print_kernels(terminal, &analysis->kernels, brief);
    else
        print_functions(terminal, analysis, brief);
}

void summary_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    summary_print_headline(terminal, analysis);
    print_answer(terminal, analysis, excerpt);
    print_failed_calls(terminal, analysis, excerpt);
    print_failed_loads(terminal, &analysis->libraries, excerpt.rows);
    devices_print(terminal, analysis, excerpt);
    busy_print(terminal, analysis, excerpt);
    idle_gaps_print(terminal, analysis, excerpt);
    print_operations(terminal, &analysis->ops, excerpt);
    print_kernels(terminal, &analysis->kernels, excerpt);
    print_functions(terminal, analysis, excerpt);
    ranks_print(terminal, &analysis->ranks, excerpt);
    if (analysis->processes.count > 1 || excerpt.columns)
        print_processes(terminal, analysis, excerpt);
    print_libraries(terminal, analysis);
}
