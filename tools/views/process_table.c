#include "tools/views/process_table.h"

#include "tools/analysis/analysis.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/trace/fate.h"
#include "tools/views/process_view.h"
#include "tools/views/site_view.h"

bool process_ended_badly(const struct process *process) {
    return process_fate(process) >= FATE_FAILED;
}

void get_whole_pid(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, ((const struct process *)cell->whole)->pid);
}

void get_whole_rank(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, ((const struct process *)cell->whole)->rank);
}

void cell_show_pid(struct cell *cell, const struct process *process) {
    struct text *text = cell_text(cell);
    if (process->rank == NO_RANK || cell->is_chosen)
        text_add_unsigned(text, process->pid);
}

static const struct process *process_of(const void *row) {
    return *(const struct process *const *)row;
}

static void get_pid(struct cell *cell, const void *row) {
    cell_number(cell, process_of(row)->pid);
}

static void get_parent(struct cell *cell, const void *row) {
    cell_number(cell, note_number(process_of(row)->identity, FIELD(process, ppid), -1));
}

static void get_rank(struct cell *cell, const void *row) {
    cell_number(cell, process_of(row)->rank);
}

static void get_host(struct cell *cell, const void *row) {
    cell_string(cell, note_text(process_of(row)->identity, FIELD(process, host)));
}

static void get_command(struct cell *cell, const void *row) {
    const struct process *process = process_of(row);
    if (cell->form != FORM_JSON) {
        process_add_command(cell_text(cell), process);
        return;
    }
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (const char *argument = NULL; (argument = note_next(process->identity, FIELD(process, arg), argument));)
        json_string(json, NULL, argument);
    json_close(json, ']');
}

static void get_file(struct cell *cell, const void *row) {
    cell_string(cell, process_of(row)->file.path);
}

static void get_state(struct cell *cell, const void *row) {
    static const char *const states[] = {NULL, "running", "exited", "signalled", "exec", "vanished", "imported"};
    cell_string(cell, states[process_of(row)->state]);
}

static void get_ending(struct cell *cell, const void *row) {
    process_add_ending(cell_text(cell), process_of(row));
}

static void get_exit_status(struct cell *cell, const void *row) {
    if (process_of(row)->state == PROCESS_EXITED)
        cell_number(cell, process_of(row)->file.header.ending_code & 0xff);
}

static void get_signal(struct cell *cell, const void *row) {
    if (process_of(row)->state == PROCESS_SIGNALLED)
        text_add(cell_text(cell), unit_signal(process_of(row)->file.header.ending_code).text);
}

static void get_start(struct cell *cell, const void *row) {
    cell_signed(cell, process_of(row)->start_ns);
}

static void get_end(struct cell *cell, const void *row) {
    cell_signed(cell, process_of(row)->end_ns);
}

static void get_realtime(struct cell *cell, const void *row) {
    cell_number(cell, (int64_t)process_of(row)->file.header.start_realtime_ns);
}

static void get_dropped(struct cell *cell, const void *row) {
    cell_number(cell, (int64_t)process_of(row)->file.header.dropped_calls);
}

static void get_lost(struct cell *cell, const void *row) {
    cell_number(cell, (int64_t)process_of(row)->file.header.lost_calls);
}

static void get_damaged(struct cell *cell, const void *row) {
    cell_number(cell, damage_exists(&process_of(row)->file.damage));
}

static const struct column identity_columns[] = {
    {"pid", "pid", UNIT_ID, GET(get_pid), "on its own machine", COLUMN_OWN},
    {"ppid", "parent", UNIT_ID, GET(get_parent), "its parent's"},
    {"rank", "rank", UNIT_ID, GET(get_rank), "in its job", COLUMN_SPARSE | COLUMN_RANK},
    {"host", "host", UNIT_TEXT, GET(get_host), "its machine", COLUMN_OPTIONAL | COLUMN_OWN},
    {"command", "command", UNIT_TEXT, GET(get_command), "the start of its command line; in JSON, the list of its words",
     COLUMN_CUT_END | COLUMN_OPTIONAL | COLUMN_OWN},
    {"file", "file", UNIT_TEXT, GET(get_file), "its trace"},
    {"state", "state", UNIT_TEXT, GET(get_state),
     "`running`, `exited`, `signalled`, `exec`, `imported`, or `vanished` if its ending is unknown"},
    {"ending", "ending", UNIT_TEXT, GET(get_ending), "the same in words"},
    {"exit_status", "status", UNIT_ID, GET(get_exit_status), "if it exited"},
    {"signal", "signal", UNIT_TEXT, GET(get_signal), "that it died of, such as `SIGSEGV`"},
    {"start_ns", "start", UNIT_TIME, GET(get_start), "of its trace"},
    {"end_ns", "end", UNIT_TIME, GET(get_end), "its ending, or the last time that it is known to have lived"},
    {"start_realtime_ns", "wall clock", UNIT_ID, GET(get_realtime), "its start, in nanoseconds since 1970"},
    {"dropped_calls", "dropped", UNIT_COUNT, GET(get_dropped), "by the size cap; totals include them", COLUMN_NONZERO},
    {"lost_calls", "lost", UNIT_COUNT, GET(get_lost), "that could not be recorded, and are in no total"},
    {"damaged", "damaged", UNIT_FLAG, GET(get_damaged), "parts of its trace cannot be read"},
};

const struct table process_identity_table = {.name = "process", COLUMNS(identity_columns)};

static enum style style_of(const void *unused, const void *row) {
    (void)unused;
    return process_ended_badly(process_of(row)) ? STYLE_ERROR : STYLE_PLAIN;
}

static const struct column exception_columns[] = {
    {"type", "type", UNIT_TEXT, MEMBER(uncaught, type), "its class"},
    {"message", "message", UNIT_TEXT, MEMBER(uncaught, message),
     "its arguments that are text or numbers, with secrets masked, and cut after 800 bytes"},
    {"site", "line", UNIT_NESTED, PART(uncaught, stack, get_site_of_stack), "[where](#sites) it was raised"},
};

const struct table exception_table = {.name = "exceptions",
                                      .meaning =
                                          "The uncaught exception of a Python program, in a process's `exception`.",
                                      COLUMNS(exception_columns)};

static void get_exception(struct cell *cell, const void *exception) {
    if (((const struct uncaught *)exception)->type)
        row_write(cell_nested(cell), NULL, &exception_table, NULL, exception);
}

_Static_assert(offsetof(struct process_analysis, process) == 0, "process_identity_table reads its rows");

static const struct column columns[] = {
    {"calls", "calls", UNIT_COUNT, MEMBER(process_analysis, counts.calls), "nested ones included"},
    {"errors", "failed", UNIT_COUNT, MEMBER(process_analysis, counts.errors), "calls that failed", COLUMN_NONZERO},
    {"in_flight", "in flight", UNIT_COUNT, MEMBER(process_analysis, counts.in_flight), "calls that have not returned"},
    {"host_ns", "host time", UNIT_DURATION, MEMBER(process_analysis, counts.host_ns),
     "in the program's own calls, all threads added up"},
    {"wait_ns", "waiting", UNIT_DURATION, MEMBER(process_analysis, counts.wait_ns),
     "the part of that in calls that wait for a device, and in launches that block"},
    {"driver_version", "driver", UNIT_ID, MEMBER(process_analysis, driver_version),
     "the CUDA version that the driver supports, as 12040 for 12.4"},
    {"exception", "exception", UNIT_NESTED, PART(process_analysis, exception, get_exception),
     "the [one](#exceptions) that ended it"},
};

const struct table process_table = {
    .name = "processes",
    .meaning = "A process, in `summary`.",
    COLUMNS(columns),
    .base = &process_identity_table,
    .in_text = "rank,pid,calls,errors,host_ns,wait_ns,ending,host,command",
    .style = style_of,
};
