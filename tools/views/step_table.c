#include "tools/render/units.h"
#include "tools/views/step_view.h"
#include "tools/views/timing_view.h"

static const struct step *row_of(const void *row) {
    return row;
}

static const struct process_analysis *owner_of(const struct cell *cell) {
    return cell->whole;
}

static void show_number(struct cell *cell, const void *row) {
    text_add_unsigned(cell_text(cell), row_of(row)->number);
    if (row_of(row)->count > 1)
        text_format(cell_text(cell), "-%llu", (unsigned long long)(row_of(row)->number + row_of(row)->count - 1));
}

static void get_duration(struct cell *cell, const void *row) {
    cell_number(cell, step_mean(row, STEP_DURATION));
}

static void get_device_time(struct cell *cell, const void *row) {
    cell_number(cell, owner_of(cell)->steps.source ? step_mean(row, STEP_DEVICE) : -1);
}

static void show_device_time(struct cell *cell, const void *row) {
    enum activity_source source = owner_of(cell)->steps.source;
    cell_show_device_time(cell, source ? step_mean(row, STEP_DEVICE) : -1, source);
}

static void get_busy_time(struct cell *cell, const void *row) {
    cell_number(cell, owner_of(cell)->steps.source ? step_mean(row, STEP_BUSY) : -1);
}

static void show_busy_time(struct cell *cell, const void *row) {
    enum activity_source source = owner_of(cell)->steps.source;
    cell_show_device_time(cell, source ? step_mean(row, STEP_BUSY) : -1, source);
}

static void get_wait(struct cell *cell, const void *row) {
    cell_number(cell, step_mean(row, STEP_WAIT));
}

static void get_host_time(struct cell *cell, const void *row) {
    cell_number(cell, step_mean(row, STEP_HOST));
}

static void get_launches(struct cell *cell, const void *row) {
    cell_number(cell, step_mean(row, STEP_LAUNCHES));
}

static void show_estimate(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->is_estimate ? "estimated" : "");
}

static void get_pid(struct cell *cell, const void *row) {
    (void)row;
    cell_number(cell, owner_of(cell)->process->pid);
}

static void get_rank(struct cell *cell, const void *row) {
    (void)row;
    cell_number(cell, owner_of(cell)->process->rank);
}

static const struct column columns[] = {
    {"step", "step", UNIT_ID, MEMBER(step, number), "its number, from 0", .show = show_number},
    {"steps", "steps", UNIT_COUNT, MEMBER(step, count),
     "how many the row stands for, usually 1. Times and launches are their mean"},
    {"pid", "pid", UNIT_ID, GET(get_pid), "of its process"},
    {"rank", "rank", UNIT_ID, GET(get_rank), "the same", COLUMN_SPARSE},
    {"start_ns", "start", UNIT_TIME, MEMBER(step, when.start_ns), "when the host submitted its first work",
     COLUMN_OPTIONAL},
    {"duration_ns", "time", UNIT_DURATION, GET(get_duration),
     "from when both the host and the device were done with the step before, to when they were done with this one",
     COLUMN_BAR},
    {"device_ns", "device", UNIT_DURATION, GET(get_device_time),
     "of the work that it submitted, all streams and devices added up", COLUMN_SPARSE, .show = show_device_time},
    {"busy_ns", "busy", UNIT_DURATION, GET(get_busy_time),
     "the same with work that overlaps counted once, and never more than `duration_ns`", COLUMN_SPARSE,
     .show = show_busy_time},
    {"wait_ns", "waiting", UNIT_DURATION, GET(get_wait),
     "the host's time in waits, copies, collectives and launches that block"},
    {"host_ns", "host", UNIT_DURATION, GET(get_host_time), "the rest of the host's time"},
    {"launches", "launches", UNIT_COUNT, GET(get_launches), "of kernels", COLUMN_OPTIONAL},
    {"live_bytes", "memory", UNIT_BYTES, MEMBER(step, live_bytes), "held on all devices at its end", COLUMN_NONZERO},
    {"estimated", "note", UNIT_FLAG, MEMBER(step, is_estimate),
     "the size cap dropped its calls, so its figures come from the run's history", .show = show_estimate},
};

const struct table step_table = {
    .name = "steps",
    .meaning = "A step of one process, in `steps`.",
    COLUMNS(columns),
    .in_text = "step,start_ns,duration_ns,busy_ns,wait_ns,host_ns,launches,live_bytes,estimated",
    .in_page = "step,start_ns,duration_ns,busy_ns,wait_ns,host_ns,launches,live_bytes",
};
