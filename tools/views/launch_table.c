#include "tools/views/kernel_view.h"
#include "tools/views/process_table.h"
#include "tools/views/site_view.h"
#include "tools/views/timing_view.h"

static void get_name(struct cell *cell, const void *attribution) {
    cell_kernel_name(cell, ((const struct attribution *)attribution)->kernel);
}

static void get_symbol(struct cell *cell, const void *attribution) {
    cell_string(cell, ((const struct attribution *)attribution)->kernel->symbol);
}

static void get_start(struct cell *cell, const void *member) {
    const struct activity *activity = member;
    cell_number(cell, activity->has_start ? activity->start_ns : -1);
}

static void get_grid(struct cell *cell, const void *geometry) {
    if (geometry_is_known(geometry))
        cell_extent(cell, ((const struct geometry *)geometry)->grid);
}

static void get_block(struct cell *cell, const void *geometry) {
    if (geometry_is_known(geometry))
        cell_extent(cell, ((const struct geometry *)geometry)->block);
}

static void get_thread(struct cell *cell, const void *member) {
    const struct attribution *attribution = member;
    if (attribution->call_id)
        cell_number(cell, attribution->tid);
}

static void get_call_start(struct cell *cell, const void *member) {
    const struct attribution *attribution = member;
    if (attribution->call_id)
        cell_number(cell, attribution->call_start_ns);
}

static void get_step(struct cell *cell, const void *row) {
    const struct timed_launch *launch = row;
    if (launch->steps && launch->attribution.call_id)
        cell_number(cell, steps_number_at(launch->steps, launch->attribution.call_start_ns));
}

static void show_grid(struct cell *cell, const void *launch) {
    const struct geometry *geometry = &((const struct timed_launch *)launch)->attribution.geometry;
    if (geometry_is_known(geometry))
        cell_show_extent(cell, geometry->grid, false);
}

static void show_block(struct cell *cell, const void *launch) {
    const struct geometry *geometry = &((const struct timed_launch *)launch)->attribution.geometry;
    if (geometry_is_known(geometry))
        cell_show_extent(cell, geometry->block, false);
}

static void show_time(struct cell *cell, const void *launch) {
    const struct activity *activity = &((const struct timed_launch *)launch)->activity;
    cell_show_device_time(cell, activity->duration_ns, activity->source);
}

static void show_pid(struct cell *cell, const void *launch) {
    cell_show_pid(cell, ((const struct timed_launch *)launch)->process);
}

static void show_launcher(struct cell *cell, const void *launch) {
    struct launcher launcher = ((const struct timed_launch *)launch)->attribution.launcher;
    if (cell->is_chosen)
        cell_string(cell, launcher.function);
    else
        cell_show_launcher(cell, launcher, 0);
}

static const struct column columns[] = {
    {"name", "kernel", UNIT_TEXT, PART(timed_launch, attribution, get_name), "as in `kernels`"},
    {"symbol", "symbol", UNIT_TEXT, PART(timed_launch, attribution, get_symbol), "as in `kernels`"},
    {"device_ns", "time", UNIT_DURATION, MEMBER(timed_launch, activity.duration_ns), "on the device",
     .show = show_time},
    {"source", "source", UNIT_TEXT, PART(timed_launch, activity.source, get_source),
     "of that time: `cupti`, `event`, or `sampled` for an estimate", COLUMN_OPTIONAL},
    {"start_ns", "start", UNIT_TIME, PART(timed_launch, activity, get_start), "on the device", COLUMN_SPARSE},
    {"grid", "grid", UNIT_NESTED, PART(timed_launch, attribution.geometry, get_grid), "blocks in x, y and z",
     COLUMN_RIGHT | COLUMN_OPTIONAL, .show = show_grid},
    {"block", "block", UNIT_NESTED, PART(timed_launch, attribution.geometry, get_block), "threads in x, y and z",
     COLUMN_RIGHT | COLUMN_OPTIONAL, .show = show_block},
    {"device", "device", UNIT_ID, MEMBER(timed_launch, activity.device), "that it ran on", COLUMN_OPTIONAL},
    {"stream", "stream", UNIT_ADDRESS, PART(timed_launch, activity.stream, get_signed), "that it ran in"},
    {"pid", "pid", UNIT_ID, GET(get_whole_pid), "its process", .show = show_pid},
    {"rank", "rank", UNIT_ID, GET(get_whole_rank), "of its process", COLUMN_SPARSE},
    {"tid", "thread", UNIT_ID, PART(timed_launch, attribution, get_thread), "of the call that launched it"},
    {"call_id", "call id", UNIT_ID, PART(timed_launch, attribution.call_id, get_id), "of that call", COLUMN_SPARSE},
    {"call_start_ns", "call start", UNIT_TIME, PART(timed_launch, attribution, get_call_start), "when that call began"},
    {"function", "launched by", UNIT_TEXT, MEMBER(timed_launch, attribution.launcher.function), "of the outermost call",
     COLUMN_OPTIONAL | COLUMN_CUT_END, .show = show_launcher},
    {"step", "step", UNIT_ID, GET(get_step), "in which it was launched", COLUMN_SPARSE},
    {"site", "line", UNIT_NESTED, PART(timed_launch, attribution.launcher.stack, get_site_of_stack),
     "the [line](#sites) that launched it", COLUMN_SPARSE | COLUMN_CUT_START},
    {"op", "operation", UNIT_TEXT, PART(timed_launch, attribution.launcher, get_launcher_op), "as in `ops`"},
    {"shape", "shape", UNIT_TEXT, PART(timed_launch, attribution.launcher, get_launcher_shape), "as in `ops`"},
};

const struct table launch_table = {
    .name = "launches",
    .meaning = "One launch of a kernel, in `kernels --slowest` and the exports.",
    COLUMNS(columns),
    .in_text = "name,device_ns,start_ns,step,site,call_id,rank,pid,device,source,grid,block,function",
};
