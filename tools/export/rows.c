#include "tools/export/rows.h"

#define OF_PROCESS "run TEXT, host TEXT, rank INTEGER, pid INTEGER, "

static const char *const columns[TABLE_COUNT] = {
    [TABLE_CALLS] = OF_PROCESS "id INTEGER, parent_id INTEGER, tid INTEGER, function TEXT, library TEXT, "
                               "depth INTEGER, start_ns INTEGER, duration_ns INTEGER, outcome TEXT, status INTEGER, "
                               "status_name TEXT, failed INTEGER, device INTEGER, stream TEXT, kernel TEXT, "
                               "op_id INTEGER, nvtx_range TEXT, args TEXT",
    [TABLE_FUNCTIONS] = "run TEXT, function TEXT, calls INTEGER, errors INTEGER, host_ns INTEGER, outermost_ns INTEGER",
    [TABLE_OPS] = "run TEXT, id INTEGER, op TEXT, shape TEXT, function TEXT, algorithm TEXT, calls INTEGER, "
                  "errors INTEGER, workspace_bytes INTEGER, flops INTEGER, host_ns INTEGER, device_ns INTEGER, "
                  "timed_calls INTEGER, details TEXT",
    [TABLE_KERNELS] = "run TEXT, name TEXT, symbol TEXT, launches INTEGER, timed_launches INTEGER, device_ns INTEGER, "
                      "p50_ns INTEGER, p99_ns INTEGER, max_ns INTEGER, source TEXT",
    [TABLE_ALLOCATIONS] = OF_PROCESS "call_id INTEGER, function TEXT, kind TEXT, device INTEGER, address TEXT, "
                                     "bytes INTEGER, start_ns INTEGER, end_ns INTEGER",
    [TABLE_RANGES] = OF_PROCESS "tid INTEGER, name TEXT, depth INTEGER, start_ns INTEGER, duration_ns INTEGER",
    [TABLE_LIBRARIES] = "run TEXT, name TEXT, path TEXT, version TEXT, requested_by TEXT, failed INTEGER, error TEXT, "
                        "processes INTEGER",
    [TABLE_PROCESSES] = OF_PROCESS "ppid INTEGER, command TEXT, ending TEXT, start_ns INTEGER, end_ns INTEGER, "
                                   "start_realtime_ns INTEGER, calls INTEGER, errors INTEGER, host_ns INTEGER, "
                                   "wait_ns INTEGER, dropped_calls INTEGER, lost_calls INTEGER, file TEXT",
    [TABLE_FINDINGS] = OF_PROCESS "id TEXT, severity TEXT, title TEXT, evidence TEXT, fix TEXT, call_id INTEGER, "
                                  "time_ns INTEGER",
    [TABLE_CAVEATS] = "run TEXT, caveat TEXT",
};

struct span table_name(enum table_id table) {
    struct span rest = span_of(TABLE_NAMES);
    for (unsigned i = 0; i < table; i++)
        span_cut(&rest, '|');
    return span_cut(&rest, '|');
}

const char *table_columns(enum table_id table) {
    return columns[table];
}

void row_start(struct export_row *row, enum table_id table) {
    row->table = table;
    row->count = row->texts.length = 0;
}

void row_null(struct export_row *row) {
    row->cells[row->count++].kind = CELL_NULL;
}

void row_integer(struct export_row *row, int64_t value) {
    row->cells[row->count++] = (struct export_cell){.kind = CELL_INTEGER, .integer = value};
}

void row_optional(struct export_row *row, int64_t value) {
    if (value < 0)
        row_null(row);
    else
        row_integer(row, value);
}

static void end_text(struct export_row *row, size_t start) {
    row->cells[row->count++] = (struct export_cell){CELL_TEXT, 0, start, row->texts.length - start};
}

void row_pointer(struct export_row *row, uint64_t value) {
    size_t start = row->texts.length;
    text_add_hex(&row->texts, value);
    end_text(row, start);
}

void row_span(struct export_row *row, struct span text) {
    size_t start = row->texts.length;
    text_add_escaped(&row->texts, text);
    end_text(row, start);
}

void row_text(struct export_row *row, const char *text) {
    if (text)
        row_span(row, span_of(text));
    else
        row_null(row);
}

void row_lines(struct export_row *row, struct span lines) {
    size_t start = row->texts.length;
    while (lines.length) {
        text_add_escaped(&row->texts, span_cut(&lines, '\n'));
        text_add(&row->texts, lines.length ? "\n" : "");
    }
    end_text(row, start);
}

void row_json(struct export_row *row, struct span json) {
    size_t start = row->texts.length;
    text_add_span(&row->texts, json);
    end_text(row, start);
}
