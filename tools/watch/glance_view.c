#include "tools/watch/glance_view.h"

#include "tools/output/process_view.h"
#include "tools/output/table.h"
#include "tools/output/units.h"

#include <math.h>

enum {
    FIXED_LINES = 11 /* the headlines, the tables' titles and what lies between them */
};

static bool is_stuck(const struct thread_glance *thread, int64_t stuck_ns) {
    return thread->in_flight && thread->age_ns >= stuck_ns;
}

static void print_title(const struct terminal *terminal, const struct glance *glance) {
    const struct process_glance *busiest = glance->processes.items;
    struct text command = {0};
    for (size_t i = 1; i < glance->processes.count; i++)
        busiest = glance->processes.items[i].calls > busiest->calls ? &glance->processes.items[i] : busiest;
    process_add_command(&command, busiest->process);
    terminal_line(terminal, STYLE_BOLD, "%s: %s %s", text_string(&command),
                  glance->live_count ? "running for" : "ended after", unit_duration(glance->duration_ns).text);
    text_free(&command);
}

static void print_hang(const struct terminal *terminal, const struct thread_glance *oldest, size_t stuck) {
    struct text line = {0};
    if (oldest->process->rank != NO_RANK)
        text_format(&line, "rank %d", oldest->process->rank);
    else
        text_format(&line, "thread %u", oldest->tid);
    text_format(&line, " has been in %s for %s", oldest->function, unit_duration(oldest->age_ns).text);
    if (stuck > 1)
        text_format(&line, ", and %zu more thread%s stuck", stuck - 1, stuck == 2 ? " is" : "s are");
    if (oldest->process->state == PROCESS_UNKNOWN)
        text_format(&line, ", unless it was killed on %s", oldest->process->host);
    terminal_line(terminal, STYLE_ERROR, "STUCK: %s. Try `gputrace diagnose`.", text_string(&line));
    text_free(&line);
}

static void print_verdict(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns) {
    size_t stuck = 0, paused = 0;
    int64_t silence_ns = INT64_MAX;
    for (size_t i = 0; i < glance->threads.count; i++) {
        const struct thread_glance *thread = &glance->threads.items[i];
        stuck += is_stuck(thread, stuck_ns);
        silence_ns = thread->age_ns < silence_ns ? thread->age_ns : silence_ns;
    }
    for (size_t i = 0; i < glance->live_count; i++)
        paused += glance->processes.items[i].is_paused;
    if (stuck)
        print_hang(terminal, glance->threads.items, stuck);
    else if (!glance->live_count)
        terminal_line(terminal, STYLE_PLAIN, "No process is running. `gputrace summary` tells how it went.");
    else if (paused)
        terminal_line(terminal, STYLE_WARNING, "Recording is paused, so calls do not show. Try `gputrace resume`.");
    else if (!glance->threads.count)
        terminal_line(terminal, STYLE_PLAIN, "No GPU call has been made yet.");
    else if (silence_ns >= stuck_ns)
        terminal_line(terminal, STYLE_WARNING, "IDLE: no GPU call for %s. The job is busy or waiting elsewhere.",
                      unit_duration(silence_ns).text);
    else
        terminal_line(terminal, STYLE_GOOD, "The job is making GPU calls.");
}

static void add_identity(struct table *table, const struct process *process) {
    table_add(table, process->rank == NO_RANK ? "" : unit_count(process->rank).text);
    table_format(table, "%u", process->pid);
}

static bool has_rates(const struct process_glance *result) {
    return result->is_live && !result->is_paused;
}

static void add_process(struct table *table, const struct process_glance *result) {
    const struct process *process = result->process;
    uint64_t dropped = trace_file_retention(&process->file)->dropped_calls;
    const char *bound = result->memory_is_partial ? "≥ " : "";
    struct text state = {0};
    if (!result->is_live)
        process_add_ending(&state, process);
    else
        text_add(&state, result->is_paused ? "paused" : "running");
    if (process->state == PROCESS_UNKNOWN)
        text_format(&state, " or killed, on %s", process->host);
    table->style = result->is_live ? STYLE_PLAIN : STYLE_DIM;
    add_identity(table, process);
    table_add(table, unit_count((int64_t)result->calls).text);
    table_add(table, has_rates(result) ? unit_count(time_clamp((__int128)(result->call_rate + 0.5))).text : "");
    table_add(table, has_rates(result) ? unit_count(time_clamp((__int128)(result->launch_rate + 0.5))).text : "");
    table_format(table, "%s%s", bound, unit_bytes(result->live_bytes).text);
    table_format(table, "%s%s", bound, unit_bytes(result->peak_bytes).text);
    table_add(table, dropped ? unit_count((int64_t)dropped).text : "");
    table_add(table, text_string(&state));
    text_free(&state);
}

static void print_table(const struct terminal *terminal, struct table *table, size_t count, size_t rows) {
    if (count)
        terminal_blank(terminal);
    table_print(table, terminal);
    if (count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", count - rows);
}

static void print_processes(const struct terminal *terminal, const struct glance *glance, size_t rows) {
    static const struct column columns[] = {{"rank", COLUMN_RIGHT},
                                            {"pid", COLUMN_RIGHT},
                                            {"calls", COLUMN_RIGHT},
                                            {"calls/s", COLUMN_RIGHT},
                                            {"launches/s", COLUMN_RIGHT},
                                            {"GPU memory", COLUMN_RIGHT},
                                            {"peak", COLUMN_RIGHT | COLUMN_OPTIONAL},
                                            {"dropped", COLUMN_RIGHT},
                                            {"state", COLUMN_CUT_END}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < glance->processes.count && i < rows; i++)
        add_process(&table, &glance->processes.items[i]);
    print_table(terminal, &table, glance->processes.count, rows);
}

static void print_threads(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns, size_t rows) {
    static const struct column columns[] = {{"rank", COLUMN_RIGHT}, {"pid", COLUMN_RIGHT}, {"thread", COLUMN_RIGHT},
                                            {"state", 0},           {"for", COLUMN_RIGHT}, {"call", COLUMN_CUT_END}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < glance->threads.count && i < rows; i++) {
        const struct thread_glance *thread = &glance->threads.items[i];
        table.style = is_stuck(thread, stuck_ns) ? STYLE_ERROR : thread->in_flight ? STYLE_PLAIN : STYLE_DIM;
        add_identity(&table, thread->process);
        table_format(&table, "%u", thread->tid);
        table_add(&table, is_stuck(thread, stuck_ns) ? "STUCK" : thread->in_flight ? "in a call" : "no call");
        table_add(&table, unit_duration(thread->age_ns).text);
        table_format(&table, "%s%s%s%s", thread->in_flight ? "" : "after ", thread->function,
                     thread->innermost ? " > " : "", thread->innermost ? thread->innermost : "");
    }
    print_table(terminal, &table, glance->threads.count, rows);
}

void glance_print(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns, size_t lines) {
    size_t rows = lines > FIXED_LINES + 2 ? lines - FIXED_LINES : 2;
    size_t for_threads = glance->threads.count < rows / 2 ? glance->threads.count : rows / 2;
    size_t for_processes = glance->processes.count < rows - for_threads ? glance->processes.count : rows - for_threads;
    print_title(terminal, glance);
    print_verdict(terminal, glance, stuck_ns);
    print_processes(terminal, glance, for_processes);
    print_threads(terminal, glance, stuck_ns, rows - for_processes);
}

static void thread_write(struct json *json, const struct thread_glance *thread, int64_t stuck_ns) {
    json_open(json, NULL, '{');
    json_unsigned(json, "tid", thread->tid);
    json_bool(json, "in_flight", thread->in_flight);
    json_bool(json, "stuck", is_stuck(thread, stuck_ns));
    json_string(json, "function", thread->function);
    json_string(json, "innermost", thread->innermost);
    json_integer(json, "age_ns", thread->age_ns);
    json_close(json, '}');
}

void glance_write(struct json *json, const struct glance *glance, const struct process_glance *process,
                  int64_t stuck_ns) {
    json_open(json, NULL, '{');
    process_write(json, process->process);
    json_bool(json, "paused", process->is_paused);
    json_unsigned(json, "calls", process->calls);
    json_unsigned(json, "dropped_calls", trace_file_retention(&process->process->file)->dropped_calls);
    json_real(json, "calls_per_second", has_rates(process) ? process->call_rate : NAN);
    json_real(json, "launches_per_second", has_rates(process) ? process->launch_rate : NAN);
    json_optional(json, "live_bytes", process->live_bytes);
    json_optional(json, "peak_bytes", process->peak_bytes);
    json_open(json, "threads", '[');
    for (size_t i = 0; i < glance->threads.count; i++)
        if (glance->threads.items[i].process == process->process)
            thread_write(json, &glance->threads.items[i], stuck_ns);
    json_close(json, ']');
    json_close(json, '}');
}
