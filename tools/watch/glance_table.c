#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/process_table.h"
#include "tools/views/process_view.h"
#include "tools/views/site_view.h"
#include "tools/watch/glance_view.h"

static bool is_stuck(const struct watching *watching, const struct thread_glance *thread) {
    return thread_is_stuck(thread, watching->stuck_ns);
}

static void get_pid(struct cell *cell, const void *thread) {
    cell_number(cell, ((const struct thread_glance *)thread)->process->pid);
}

static void get_rank(struct cell *cell, const void *thread) {
    cell_number(cell, ((const struct thread_glance *)thread)->process->rank);
}

static void get_site(struct cell *cell, const void *member) {
    cell_site(cell, *(const struct site *const *)member);
}

static void get_stuck(struct cell *cell, const void *thread) {
    cell_number(cell, is_stuck(cell->whole, thread));
}

static void show_in_flight(struct cell *cell, const void *row) {
    const struct thread_glance *thread = row;
    cell_string(cell, is_stuck(cell->whole, thread) ? "STUCK" : thread->in_flight ? "in a call" : "no call");
}

static void show_call(struct cell *cell, const void *row) {
    const struct thread_glance *thread = row;
    text_format(cell_text(cell), "%s%s%s%s", thread->in_flight ? "" : "after ", thread->function,
                thread->innermost ? " > " : "", thread->innermost ? thread->innermost : "");
}

static enum style thread_style(const void *watching, const void *row) {
    const struct thread_glance *thread = row;
    return is_stuck(watching, thread) ? STYLE_ERROR : thread->in_flight ? STYLE_PLAIN : STYLE_DIM;
}

static const struct column thread_columns[] = {
    {"pid", "pid", UNIT_ID, GET(get_pid), "its process", COLUMN_OWN},
    {"rank", "rank", UNIT_ID, GET(get_rank), "of its process", COLUMN_SPARSE | COLUMN_RANK},
    {"tid", "thread", UNIT_ID, MEMBER(thread_glance, tid), "the thread", COLUMN_OWN},
    {"in_flight", "state", UNIT_FLAG, MEMBER(thread_glance, in_flight), "it is in a call", .show = show_in_flight},
    {"stuck", "stuck", UNIT_FLAG, GET(get_stuck), "it has been for longer than `--stuck-after`"},
    {"function", "call", UNIT_TEXT, MEMBER(thread_glance, function),
     "of the application's call in flight, or else of its last", COLUMN_CUT_END, .show = show_call},
    {"innermost", "innermost", UNIT_TEXT, MEMBER(thread_glance, innermost), "the nested call that it is in"},
    {"site", "at", UNIT_NESTED, PART(thread_glance, site, get_site), "the [line](#sites) of the call in flight",
     COLUMN_SPARSE | COLUMN_CUT_START},
    {"age_ns", "for", UNIT_DURATION, PART(thread_glance, age_ns, get_signed),
     "since the start of the call in flight, or else since the end of the last"},
};

const struct table thread_table = {
    .name = "threads",
    .meaning = "A thread of a running process, in `threads` of `watch`.",
    COLUMNS(thread_columns),
    .in_text = "rank,pid,tid,in_flight,age_ns,function,site",
    .style = thread_style,
};

static void cell_rate(struct cell *cell, const struct process_glance *result, double rate) {
    if (!result->has_rates)
        return;
    if (cell->form == FORM_TEXT)
        text_add(cell_text(cell), unit_count(time_clamp((__int128)(rate + 0.5))).text);
    else
        cell_real(cell, rate);
}

static void get_call_rate(struct cell *cell, const void *result) {
    cell_rate(cell, result, ((const struct process_glance *)result)->call_rate);
}

static void get_launch_rate(struct cell *cell, const void *result) {
    cell_rate(cell, result, ((const struct process_glance *)result)->launch_rate);
}

static void get_condition(struct cell *cell, const void *row) {
    const struct process_glance *result = row;
    struct text *text = cell_text(cell);
    if (!result->is_live)
        process_add_ending(text, result->process);
    else
        text_add(text, result->is_paused ? "paused" : "running");
    if (result->process->state == PROCESS_UNKNOWN)
        text_format(text, " or killed, on %s", result->process->host);
}

static void get_threads(struct cell *cell, const void *result) {
    const struct glance *glance = ((const struct watching *)cell->whole)->glance;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < glance->threads.count; i++)
        if (glance->threads.items[i].process == ((const struct process_glance *)result)->process)
            row_write(json, NULL, &thread_table, cell->whole, &glance->threads.items[i]);
    json_close(json, ']');
}

static void show_live(struct cell *cell, const void *row) {
    const struct process_glance *result = row;
    text_format(cell_text(cell), "%s%s", result->memory_is_partial ? "≥ " : "", unit_bytes(result->live_bytes).text);
}

static void show_peak(struct cell *cell, const void *row) {
    const struct process_glance *result = row;
    text_format(cell_text(cell), "%s%s", result->memory_is_partial ? "≥ " : "", unit_bytes(result->peak_bytes).text);
}

static enum style process_style(const void *unused, const void *result) {
    (void)unused;
    return ((const struct process_glance *)result)->is_live ? STYLE_PLAIN : STYLE_DIM;
}

_Static_assert(offsetof(struct process_glance, process) == 0, "process_identity_table reads its rows");

static const struct column columns[] = {
    {"paused", "paused", UNIT_FLAG, MEMBER(process_glance, is_paused), "its recording is paused"},
    {"condition", "state", UNIT_TEXT, GET(get_condition), "whether it runs or is paused, or how it ended, in words",
     COLUMN_CUT_END},
    {"calls", "calls", UNIT_COUNT, MEMBER(process_glance, calls), "so far"},
    {"calls_per_second", "calls/s", UNIT_REAL, GET(get_call_rate), "over the last two seconds", COLUMN_SPARSE,
     .show = get_call_rate},
    {"launches_per_second", "launches/s", UNIT_REAL, GET(get_launch_rate), "over the last two seconds", COLUMN_SPARSE,
     .show = get_launch_rate},
    {"step_ns", "step", UNIT_DURATION, MEMBER(process_glance, step_ns),
     "the median of its last 20 steps; only for the first 16 processes", COLUMN_SPARSE},
    {"live_bytes", "GPU memory", UNIT_BYTES, MEMBER(process_glance, live_bytes), "on all its devices",
     .show = show_live},
    {"peak_bytes", "peak", UNIT_BYTES, MEMBER(process_glance, peak_bytes), "the sum of its devices' peaks",
     COLUMN_OPTIONAL, .show = show_peak},
    {"site", "at", UNIT_NESTED, PART(process_glance, site, get_site),
     "the [line](#sites) where Python is while it makes no GPU call", COLUMN_SPARSE | COLUMN_CUT_START},
    {"threads", "threads", UNIT_NESTED, GET(get_threads), "a list of [threads](#threads)"},
};

const struct table watch_table = {
    .name = "watch",
    .meaning = "A process as it is now, in `watch`.",
    COLUMNS(columns),
    .base = &process_identity_table,
    .in_text = "rank,pid,step_ns,calls,calls_per_second,launches_per_second,live_bytes,peak_bytes,dropped_calls,"
               "condition,site",
    .style = process_style,
};

void glance_write(struct json *json, const struct glance *glance, const struct process_glance *process,
                  int64_t stuck_ns) {
    row_write(json, NULL, &watch_table, &(struct watching){glance, stuck_ns}, process);
}
