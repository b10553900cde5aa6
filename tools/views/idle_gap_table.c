#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/device_view.h"
#include "tools/views/process_table.h"
#include "tools/views/site_view.h"

struct placed_gap {
    const struct process *process;
    const struct device *device;
    const struct idle_gap *gap;
};

static const struct idle_gap *gap_of(const void *row) {
    return ((const struct placed_gap *)row)->gap;
}

static void get_device(struct cell *cell, const void *row) {
    cell_number(cell, ((const struct placed_gap *)row)->device->index);
}

static void get_start(struct cell *cell, const void *row) {
    cell_signed(cell, gap_of(row)->when.start_ns);
}

static void get_duration(struct cell *cell, const void *row) {
    cell_number(cell, interval_length(gap_of(row)->when));
}

static void get_calls(struct cell *cell, const void *row) {
    if (gap_of(row)->host.is_known)
        cell_number(cell, (int64_t)gap_of(row)->host.calls);
}

static void get_time_in_calls(struct cell *cell, const void *row) {
    if (gap_of(row)->host.is_known)
        cell_number(cell, gap_of(row)->host.in_calls_ns);
}

static void get_function(struct cell *cell, const void *row) {
    get_characters(cell, gap_of(row)->host.function);
}

static void get_function_time(struct cell *cell, const void *row) {
    if (*gap_of(row)->host.function)
        cell_number(cell, gap_of(row)->host.function_ns);
}

static void get_call(struct cell *cell, const void *row) {
    if (*gap_of(row)->host.function)
        cell_number(cell, (int64_t)gap_of(row)->host.call_id);
}

static void get_site(struct cell *cell, const void *row) {
    cell_site(cell, gap_of(row)->host.site);
}

static void show_pid(struct cell *cell, const void *row) {
    cell_show_pid(cell, ((const struct placed_gap *)row)->process);
}

static void show_start(struct cell *cell, const void *row) {
    text_format(cell_text(cell), "%s s", unit_time(gap_of(row)->when.start_ns).text);
}

static void show_doing(struct cell *cell, const void *row) {
    const struct host_doing *host = &gap_of(row)->host;
    int64_t length = interval_length(gap_of(row)->when);
    struct text *text = cell_text(cell);
    if (host->function_ns > length / 2)
        text_format(text, "in %s (call %llu)", host->function, (unsigned long long)host->call_id);
    else if (host->in_calls_ns > length / 2)
        text_format(text, "in %s GPU calls, most in %s", unit_count((int64_t)host->calls).text, host->function);
    else if (host->site && host->site_ns > length / 4)
        text_format(text, "at %s (%s)", host->site->label, unit_share(host->site_ns, length).text);
    else if (host->is_known)
        text_format(text, "outside GPU calls (%s)", unit_share(length - host->in_calls_ns, length).text);
    else
        text_add(text, "unknown");
}

static const struct column columns[] = {
    {"pid", "pid", UNIT_ID, GET(get_whole_pid), "the process", .show = show_pid},
    {"rank", "rank", UNIT_ID, GET(get_whole_rank), "of the process", COLUMN_SPARSE},
    {"device", "device", UNIT_ID, GET(get_device), "that was idle"},
    {"start_ns", "from", UNIT_TIME, GET(get_start), "when the gap began", .show = show_start},
    {"duration_ns", "idle", UNIT_DURATION, GET(get_duration), "its length"},
    {"calls", "calls", UNIT_COUNT, GET(get_calls), "that the program made meanwhile, in all threads"},
    {"in_calls_ns", "in calls", UNIT_DURATION, GET(get_time_in_calls), "with at least one thread in a GPU call"},
    {"function", "the host was", UNIT_TEXT, GET(get_function), "that took most of that", COLUMN_WRAP,
     .show = show_doing},
    {"function_ns", "in function", UNIT_DURATION, GET(get_function_time), "its time, all threads added up"},
    {"call_id", "call id", UNIT_ID, GET(get_call), "its longest call"},
    {"site", "line", UNIT_NESTED, GET(get_site),
     "the [line](#sites) where Python was for longest between calls, by sampling"},
};

const struct table idle_gap_table = {
    .name = "idle_gaps",
    .meaning = "A time of 100 µs or more in which a device had no work, in `idle_gaps` of `devices`.",
    COLUMNS(columns),
    .in_text = "rank,pid,device,duration_ns,start_ns,function",
};

void cell_idle_gaps(struct cell *cell, const struct process *process, const struct device *device) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < device->busy.gap_count; i++)
        row_write(json, NULL, &idle_gap_table, process, &(struct placed_gap){process, device, &device->busy.gaps[i]});
    json_close(json, ']');
}

static int compare_gaps(const void *left, const void *right) {
    const struct placed_gap *a = left, *b = right;
    int order = COMPARE(interval_length(b->gap->when), interval_length(a->gap->when));
    return order ? order : COMPARE(a->gap->when.start_ns, b->gap->when.start_ns);
}

void idle_gaps_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    struct listing listing = listing_begin(&idle_gap_table, excerpt, NULL);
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
    if (analysis->processes.count < 2)
        listing_leave_out(&listing, "rank,pid");
    for (size_t i = 0; i < gaps.count && i < excerpt.rows; i++) {
        any_partial |= gaps.items[i].device->busy.is_partial;
        listing_add(&listing, gaps.items[i].process, &gaps.items[i]);
    }
    listing_print(&listing, terminal, "Longest idle gaps");
    if (any_partial)
        terminal_line(terminal, STYLE_DIM, "Some device times were lost, so a gap may hide work.");
    free(gaps.items);
}
