#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/device_view.h"
#include "tools/views/process_table.h"
#include "tools/views/timing_view.h"

static const struct process_analysis *result_of(const struct cell *cell) {
    return ((const struct device_owner *)cell->whole)->result;
}

static void get_pid(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, result_of(cell)->process->pid);
}

static void get_rank(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, result_of(cell)->process->rank);
}

static void get_capability(struct cell *cell, const void *row) {
    const struct device *device = row;
    if (device->major >= 0 && device->minor >= 0)
        text_format(cell_text(cell), "%d.%d", (int)device->major, (int)device->minor);
}

static void show_pid(struct cell *cell, const void *unused) {
    (void)unused;
    cell_show_pid(cell, result_of(cell)->process);
}

static void get_peak(struct cell *cell, const void *device) {
    cell_number(cell,
                process_is_imported(result_of(cell)->process) ? -1 : ((const struct device *)device)->usage.peak_bytes);
}

static void show_peak(struct cell *cell, const void *device) {
    if (!process_is_imported(result_of(cell)->process))
        text_format(cell_text(cell), "%s%s", result_of(cell)->devices.memory_is_partial ? "≥ " : "",
                    unit_bytes(((const struct device *)device)->usage.peak_bytes).text);
}

static const struct column identity_columns[] = {
    {"device", "device", UNIT_ID, MEMBER(device, index), "its number in this process", COLUMN_OWN},
    {"pid", "pid", UNIT_ID, GET(get_pid), "the process", COLUMN_OWN, .show = show_pid},
    {"rank", "rank", UNIT_ID, GET(get_rank), "of the process", COLUMN_SPARSE | COLUMN_RANK},
    {"name", "name", UNIT_TEXT, MEMBER(device, name), "its model", COLUMN_CUT_END},
    {"capability", "capability", UNIT_TEXT, GET(get_capability), "its compute capability, such as `9.0`",
     COLUMN_OPTIONAL},
    {"total_bytes", "memory", UNIT_BYTES, MEMBER(device, memory), "all its memory"},
    {"multiprocessors", "multiprocessors", UNIT_COUNT, MEMBER(device, multiprocessors), "how many it has"},
    {"pci", "PCI id", UNIT_TEXT, MEMBER(device, pci), "its address on the bus", COLUMN_OPTIONAL | COLUMN_OWN},
    {"uuid", "UUID", UNIT_TEXT, MEMBER(device, uuid), "as the driver gives it"},
    {"peak_bytes", "peak", UNIT_BYTES, GET(get_peak), "the most that the process held", .show = show_peak},
};

const struct table device_identity_table = {.name = "device", COLUMNS(identity_columns)};

static const struct column stream_columns[] = {
    {"stream", "stream", UNIT_ADDRESS, PART(stream_total, stream, get_signed), "its handle"},
    {"work", "work", UNIT_COUNT, MEMBER(stream_total, work), "as in `devices`"},
};

const struct table stream_table = {
    .name = "streams",
    .meaning = "A stream, in `streams` of `devices`.",
    COLUMNS(stream_columns),
};

static void get_busy(struct cell *cell, const void *member) {
    const struct busy *busy = member;
    cell_number(cell, busy->activities ? busy->busy_ns : -1);
}

static void get_span(struct cell *cell, const void *member) {
    const struct busy *busy = member;
    cell_number(cell, busy->activities ? busy->span_ns : -1);
}

static void get_busy_share(struct cell *cell, const void *member) {
    const struct busy *busy = member;
    cell_share(cell, busy->busy_ns, busy->span_ns);
}

static void get_idle_gaps(struct cell *cell, const void *device) {
    if (((const struct device *)device)->busy.has_settled)
        cell_idle_gaps(cell, result_of(cell)->process, device);
}

static void get_streams(struct cell *cell, const void *row) {
    const struct device *device = row;
    CELL_ROWS(cell, &stream_table, NULL, device->streams);
}

static const char *bound_sign(const struct busy *busy) {
    if (busy->is_upper_bound)
        return busy->is_partial ? "≈ " : "≤ ";
    return busy->is_partial ? "≥ " : "";
}

static void show_busy(struct cell *cell, const void *device) {
    const struct busy *busy = &((const struct device *)device)->busy;
    if (busy->activities)
        text_format(cell_text(cell), "%s%s%s", bound_sign(busy), source_mark(busy->source),
                    unit_duration(busy->busy_ns).text);
}

static void show_streams(struct cell *cell, const void *device) {
    text_add(cell_text(cell), unit_count((int64_t)((const struct device *)device)->streams.count).text);
}

static enum style style_of(const void *unused, const void *device) {
    (void)unused;
    return ((const struct device *)device)->is_used ? STYLE_PLAIN : STYLE_DIM;
}

static const struct column columns[] = {
    {"work", "work", UNIT_COUNT, MEMBER(device, work), "launches, library operations, copies and memsets, each once"},
    {"busy_ns", "busy", UNIT_DURATION, PART(device, busy, get_busy), "while any of the process's work ran",
     .show = show_busy},
    {"span_ns", "first work to last", UNIT_DURATION, PART(device, busy, get_span),
     "from the first timed work to the last"},
    {"busy_share", "share", UNIT_SHARE, PART(device, busy, get_busy_share),
     "the part of that span in which it was busy"},
    {"source", "source", UNIT_TEXT, PART(device, busy.source, get_source),
     "of the times: `cupti`, `event`, `none`, or `sampled` if any is an estimate"},
    {"idle_gaps", "idle gaps", UNIT_NESTED, GET(get_idle_gaps), "the five longest [gaps](#idle_gaps)"},
    {"streams", "streams", UNIT_NESTED, GET(get_streams), "the [streams](#streams) that got work",
     COLUMN_RIGHT | COLUMN_OPTIONAL, .show = show_streams},
};

const struct table device_table = {
    .name = "devices",
    .meaning = "A device that a process saw, in `summary`.",
    COLUMNS(columns),
    .base = &device_identity_table,
    .in_text = "rank,pid,device,name,total_bytes,peak_bytes,work,streams,capability,pci",
    .style = style_of,
};

void devices_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    struct listing listing = listing_begin(&device_table, excerpt, NULL);
    size_t processes = 0;
    for (size_t i = 0; i < analysis->processes.count; i++)
        processes += analysis->processes.items[i].devices.all.count > 0;
    if (processes < 2)
        listing_leave_out(&listing, "rank,pid");
    for (size_t i = 0; i < analysis->processes.count; i++) {
        struct device_owner owner = {&analysis->processes.items[i], &analysis->ops};
        for (size_t j = 0; j < owner.result->devices.all.count; j++)
            if (processes == 1 || owner.result->devices.all.items[j]->is_used)
                listing_add(&listing, &owner, owner.result->devices.all.items[j]);
    }
    listing_print(&listing, terminal, "Devices");
}

void busy_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt) {
    excerpt.columns = NULL; /* the table of devices has shown them all */
    struct listing listing = listing_begin(&device_table, excerpt, "rank,pid,device,busy_ns,busy_share,span_ns,source");
    bool any_work = false;
    if (analysis->processes.count < 2)
        listing_leave_out(&listing, "rank,pid");
    for (size_t i = 0; i < analysis->processes.count; i++) {
        struct device_owner owner = {&analysis->processes.items[i], &analysis->ops};
        for (size_t j = 0; j < owner.result->devices.all.count; j++) {
            const struct device *device = owner.result->devices.all.items[j];
            any_work |= device->work || device->busy.activities;
            if (device->busy.activities)
                listing_add(&listing, &owner, device);
        }
    }
    if (any_work)
        terminal_heading(terminal, "Device time");
    listing_print(&listing, terminal, NULL);
    if (any_work)
        timing_print(terminal, &analysis->timing);
}
