#include "tools/output/busy_view.h"
#include "tools/output/device_view.h"
#include "tools/output/kernel_view.h"
#include "tools/output/library_view.h"
#include "tools/output/op_view.h"
#include "tools/output/process_view.h"
#include "tools/output/rank_view.h"
#include "tools/output/summary_view.h"
#include "tools/output/table.h"
#include "tools/output/units.h"
#include "tools/trace/fate.h"

enum {
    BRIEF_ROWS = 5
};

bool process_ended_badly(const struct process *process) {
    return process_fate(process) >= FATE_FAILED;
}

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
    terminal_line(terminal, process_ended_badly(process) ? STYLE_ERROR : STYLE_BOLD, "%s after %s", text_string(&line),
                  unit_duration(process->end_ns - process->start_ns).text);
    line.length = 0;
    text_format(&line, "%s GPU call%s", unit_count((int64_t)counts->calls).text, plural(counts->calls));
    if (analysis->processes.count > 1)
        text_format(&line, " in %s processes", unit_count((int64_t)analysis->processes.count).text);
    if (counts->calls)
        text_format(&line, " took %s of host time; %s failed", unit_duration((int64_t)counts->host_ns).text,
                    counts->errors ? unit_count((int64_t)counts->errors).text : "none");
    if (counts->in_flight)
        text_format(&line, "; %s did not return", unit_count((int64_t)counts->in_flight).text);
    terminal_line(terminal, STYLE_PLAIN, "%s.", text_string(&line));
    straggler_print(terminal, &analysis->ranks);
    text_free(&line);
}

static void print_rest(const struct terminal *terminal, size_t count, size_t shown) {
    if (count > shown)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", count - shown);
}

static void print_failed_calls(const struct terminal *terminal, const struct totals *totals, size_t rows) {
    static const struct column columns[] = {
        {"function", COLUMN_CUT_END}, {"status", COLUMN_CUT_END}, {"times", COLUMN_RIGHT}, {"first id", COLUMN_RIGHT}};
    struct table table = TABLE(columns);
    size_t count = 0;
    for (size_t i = 0; i < totals->functions.count; i++) {
        const struct function_total *total = totals->functions.items[i];
        for (size_t j = 0; j < total->failures.count; j++) {
            const struct failure_total *failure = &total->failures.items[j];
            if (count++ >= rows)
                continue;
            table_add(&table, total->name);
            table.style = STYLE_ERROR;
            table_format(&table, "%s (%d)", or_unknown(failure->status_name), (int)failure->status);
            table.style = STYLE_PLAIN;
            table_add(&table, unit_count((int64_t)failure->count).text);
            table_format(&table, "%llu", (unsigned long long)failure->first_id);
        }
    }
    if (count)
        terminal_heading(terminal, "Failed calls");
    table_print(&table, terminal);
    print_rest(terminal, count, rows);
}

static void print_failed_loads(const struct terminal *terminal, const struct libraries *libraries, size_t rows) {
    size_t count = 0;
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        if (!library->failed || library->superseded)
            continue;
        if (!count)
            terminal_heading(terminal, "Failed loads");
        if (count++ < rows)
            library_print_failure(terminal, library, false);
    }
    print_rest(terminal, count, rows);
}

static void print_functions(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    static const struct column columns[] = {{"function", COLUMN_CUT_END}, {"calls", COLUMN_RIGHT},
                                            {"failed", COLUMN_RIGHT},     {"host time", COLUMN_RIGHT},
                                            {"share", COLUMN_RIGHT},      {"per call", COLUMN_RIGHT | COLUMN_OPTIONAL}};
    struct table table = TABLE(columns);
    const struct totals *totals = &analysis->totals;
    for (size_t i = 0; i < totals->functions.count && i < rows; i++) {
        const struct function_total *total = totals->functions.items[i];
        int64_t host_ns = total->host_ns ? (int64_t)total->host_ns : -1; /* no call of it returned */
        table_add(&table, total->name);
        table_add(&table, unit_count((int64_t)total->calls).text);
        table_add(&table, total->errors ? unit_count((int64_t)total->errors).text : "");
        table_add(&table, unit_duration(host_ns).text);
        table_add(&table, unit_share(host_ns, (int64_t)analysis->counts.host_ns).text);
        table_add(&table,
                  unit_duration(host_ns > 0 && total->calls ? (int64_t)(total->host_ns / total->calls) : -1).text);
    }
    if (totals->functions.count)
        terminal_heading(terminal, "Host time by function, nested calls included");
    table_print(&table, terminal);
    print_rest(terminal, totals->functions.count, rows);
}

static void print_processes(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    static const struct column columns[] = {{"rank", COLUMN_RIGHT},
                                            {"pid", COLUMN_RIGHT},
                                            {"calls", COLUMN_RIGHT},
                                            {"failed", COLUMN_RIGHT},
                                            {"host time", COLUMN_RIGHT},
                                            {"waiting", COLUMN_RIGHT},
                                            {"ending", 0},
                                            {"host", COLUMN_OPTIONAL},
                                            {"command", COLUMN_CUT_END | COLUMN_OPTIONAL}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < analysis->processes.count && i < rows; i++) {
        const struct process *process = analysis->processes.items[i].process;
        const struct call_counts *counts = &analysis->processes.items[i].counts;
        struct text ending = {0}, command = {0};
        process_add_ending(&ending, process);
        process_add_command(&command, process);
        table.style = process_ended_badly(process) ? STYLE_ERROR : STYLE_PLAIN;
        table_add(&table, process->rank == NO_RANK ? "" : unit_count(process->rank).text);
        table_format(&table, "%u", process->pid);
        table_add(&table, unit_count((int64_t)counts->calls).text);
        table_add(&table, counts->errors ? unit_count((int64_t)counts->errors).text : "");
        table_add(&table, unit_duration((int64_t)counts->host_ns).text);
        table_add(&table, unit_duration((int64_t)counts->wait_ns).text);
        table_add(&table, text_string(&ending));
        table_add(&table, analysis->run->clock_count > 1 ? process->host : "");
        table_add(&table, text_string(&command));
        text_free(&ending);
        text_free(&command);
    }
    terminal_heading(terminal, "Processes");
    table_print(&table, terminal);
    print_rest(terminal, analysis->processes.count, rows);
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

static void print_operations(const struct terminal *terminal, const struct ops *ops, size_t rows) {
    if (ops->all.count)
        terminal_heading(terminal, "Operations");
    ops_print(terminal, ops, rows, true);
}

static void print_kernels(const struct terminal *terminal, const struct kernels *kernels, size_t rows) {
    if (!kernels->timed[ACTIVITY_KERNEL].count)
        return;
    terminal_heading(terminal, "Kernels");
    kernels_print(terminal, kernels, rows, KERNELS_BRIEF);
}

void summary_print_brief(const struct terminal *terminal, const struct analysis *analysis) {
    summary_print_headline(terminal, analysis);
    print_failed_calls(terminal, &analysis->totals, BRIEF_ROWS);
    if (!analysis->counts.calls)
        print_failed_loads(terminal, &analysis->libraries, BRIEF_ROWS);
    devices_print(terminal, analysis, BRIEF_ROWS);
    busy_print(terminal, analysis, BRIEF_ROWS);
    if (analysis->ops.all.count)
        print_operations(terminal, &analysis->ops, BRIEF_ROWS);
    else if (analysis->kernels.timed[ACTIVITY_KERNEL].count)
        print_kernels(terminal, &analysis->kernels, BRIEF_ROWS);
    else
        print_functions(terminal, analysis, BRIEF_ROWS);
}

void summary_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    summary_print_headline(terminal, analysis);
    print_failed_calls(terminal, &analysis->totals, rows);
    print_failed_loads(terminal, &analysis->libraries, rows);
    devices_print(terminal, analysis, rows);
    busy_print(terminal, analysis, rows);
    idle_gaps_print(terminal, analysis, rows);
    print_operations(terminal, &analysis->ops, rows);
    print_kernels(terminal, &analysis->kernels, rows);
    print_functions(terminal, analysis, rows);
    ranks_print(terminal, &analysis->ranks, rows);
    if (analysis->processes.count > 1)
        print_processes(terminal, analysis, rows);
    print_libraries(terminal, analysis);
}
