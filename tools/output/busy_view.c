#include "tools/output/busy_view.h"

#include "tools/output/table.h"
#include "tools/output/timing_view.h"
#include "tools/output/units.h"

void idle_gap_add_text(struct text *text, const struct idle_gap *gap) {
    const struct host_doing *host = &gap->host;
    int64_t length = interval_length(gap->when);
    if (host->function_ns > length / 2)
        text_format(text, "in %s (call %llu)", host->function, (unsigned long long)host->call_id);
    else if (host->in_calls_ns > length / 2)
        text_format(text, "in %s GPU calls, most in %s", unit_count((int64_t)host->calls).text, host->function);
    else if (host->is_known)
        text_format(text, "outside GPU calls (%s)", unit_share(length - host->in_calls_ns, length).text);
    else
        text_add(text, "unknown");
}

static void gap_write(struct json *json, const struct idle_gap *gap) {
    const struct host_doing *host = &gap->host;
    json_open(json, NULL, '{');
    json_integer(json, "start_ns", gap->when.start_ns);
    json_integer(json, "duration_ns", interval_length(gap->when));
    json_optional(json, "calls", host->is_known ? (int64_t)host->calls : -1);
    json_optional(json, "in_calls_ns", host->is_known ? host->in_calls_ns : -1);
    json_string(json, "function", *host->function ? host->function : NULL);
    json_optional(json, "function_ns", *host->function ? host->function_ns : -1);
    json_optional(json, "call_id", *host->function ? (int64_t)host->call_id : -1);
    json_close(json, '}');
}

void busy_write(struct json *json, const struct busy *busy) {
    json_optional(json, "busy_ns", busy->activities ? busy->busy_ns : -1);
    json_optional(json, "span_ns", busy->activities ? busy->span_ns : -1);
    json_string(json, "source", source_name(busy->source));
    if (!busy->has_settled) {
        json_null(json, "idle_gaps");
        return;
    }
    json_open(json, "idle_gaps", '[');
    for (size_t i = 0; i < busy->gap_count; i++)
        gap_write(json, &busy->gaps[i]);
    json_close(json, ']');
}

static void add_place(struct table *table, const struct analysis *analysis, const struct process *process, int device) {
    bool with_process = analysis->processes.count > 1;
    table_add(table, with_process && process->rank != NO_RANK ? unit_count(process->rank).text : "");
    if (with_process && process->rank == NO_RANK)
        table_format(table, "%u", process->pid);
    else
        table_add(table, "");
    table_add(table, unit_count(device).text);
}

static const char *bound_sign(const struct busy *busy) {
    if (busy->is_upper_bound)
        return busy->is_partial ? "≈ " : "≤ ";
    return busy->is_partial ? "≥ " : "";
}

void busy_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    static const struct column columns[] = {
        {"rank", COLUMN_RIGHT}, {"pid", COLUMN_RIGHT},   {"device", COLUMN_RIGHT},
        {"busy", COLUMN_RIGHT}, {"share", COLUMN_RIGHT}, {"first work to last", COLUMN_RIGHT},
        {"source", 0}};
    struct table table = TABLE(columns);
    size_t count = 0;
    bool any_work = false;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        for (size_t j = 0; j < result->devices.all.count; j++) {
            const struct device *device = result->devices.all.items[j];
            any_work |= device->work > 0;
            if (!device->busy.activities || count++ >= rows)
                continue;
            add_place(&table, analysis, result->process, device->index);
            table_format(&table, "%s%s", bound_sign(&device->busy), unit_duration(device->busy.busy_ns).text);
            table_add(&table, unit_share(device->busy.busy_ns, device->busy.span_ns).text);
            table_add(&table, unit_duration(device->busy.span_ns).text);
            table_add(&table, source_name(device->busy.source));
        }
    }
    if (!count && !any_work)
        return;
    terminal_heading(terminal, "Device time");
    table_print(&table, terminal);
    if (count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", count - rows);
    timing_print(terminal, &analysis->timing);
}

struct placed_gap {
    const struct process *process;
    const struct device *device;
    const struct idle_gap *gap;
};

static int compare_gaps(const void *left, const void *right) {
    const struct placed_gap *a = left, *b = right;
    int order = COMPARE(interval_length(b->gap->when), interval_length(a->gap->when));
    return order ? order : COMPARE(a->gap->when.start_ns, b->gap->when.start_ns);
}

void idle_gaps_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows) {
    static const struct column columns[] = {{"rank", COLUMN_RIGHT},   {"pid", COLUMN_RIGHT},
                                            {"device", COLUMN_RIGHT}, {"idle", COLUMN_RIGHT},
                                            {"from", COLUMN_RIGHT},   {"the host was", COLUMN_WRAP}};
    struct table table = TABLE(columns);
    VECTOR(struct placed_gap) gaps = {0};
    bool any_partial = false;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *result = &analysis->processes.items[i];
        for (size_t j = 0; j < result->devices.all.count; j++) {
            const struct device *device = result->devices.all.items[j];
            for (size_t k = 0; k < device->busy.gap_count; k++)
                *VECTOR_PUSH(gaps) = (struct placed_gap){result->process, device, &device->busy.gaps[k]};
        }
    }
    VECTOR_SORT(gaps, compare_gaps);
    for (size_t i = 0; i < gaps.count && i < rows; i++) {
        const struct placed_gap *placed = &gaps.items[i];
        struct text doing = {0};
        idle_gap_add_text(&doing, placed->gap);
        any_partial |= placed->device->busy.is_partial;
        add_place(&table, analysis, placed->process, placed->device->index);
        table_add(&table, unit_duration(interval_length(placed->gap->when)).text);
        table_format(&table, "%s s", unit_time(placed->gap->when.start_ns).text);
        table_add(&table, text_string(&doing));
        text_free(&doing);
    }
    if (gaps.count)
        terminal_heading(terminal, "Longest idle gaps");
    table_print(&table, terminal);
    if (any_partial)
        terminal_line(terminal, STYLE_DIM, "Some device times were lost, so a gap may hide work.");
    free(gaps.items);
}
