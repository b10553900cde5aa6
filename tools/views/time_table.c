#include "tools/render/units.h"
#include "tools/views/layer_view.h"
#include "tools/views/site_view.h"
#include "tools/views/time_view.h"

enum {
    BRIEF_PARTS = 4
};

struct result_list accounted_processes(const struct analysis *analysis) {
    struct result_list chosen = {0};
    bool has_steps = false;
    for (size_t i = 0; i < analysis->processes.count; i++)
        has_steps |= analysis->processes.items[i].account.steps > 0;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct account *account = &analysis->processes.items[i].account;
        if (interval_length(account->when) && (account->steps || !has_steps))
            *VECTOR_PUSH(chosen) = &analysis->processes.items[i];
    }
    return chosen;
}

static struct time_row *row_for(struct time_rows *rows, struct map *places, struct time_row wanted) {
    uint64_t key =
        ((uintptr_t)wanted.site + ((uintptr_t)wanted.op + (uintptr_t)wanted.function) * 0x9e3779b97f4a7c15) * 61 +
        2 * wanted.part + wanted.is_idle;
    uintptr_t place = (uintptr_t)map_get(places, key);
    if (!place) {
        *VECTOR_PUSH(rows->all) = (struct time_row){
            wanted.part, wanted.is_idle, wanted.site, wanted.op, .function = wanted.function, .bandwidth = -1};
        map_put(places, key, (void *)(place = rows->all.count));
    }
    return &rows->all.items[place - 1];
}

static void add_account(struct time_rows *rows, struct map *places, const struct account *account, int64_t divisor) {
    for (size_t i = 0; i < account->entries.count; i++) {
        const struct time_entry *entry = account->entries.items[i];
        if (!entry->ns && !entry->lost_ns)
            continue;
        struct time_row *row = row_for(rows, places,
                                       (struct time_row){entry->part, entry_is_idle(entry), entry->site,
                                                         .op = entry->op, .function = entry->function});
        row->ns += entry->ns / divisor;
        row->lost_ns += entry->lost_ns / divisor;
        row->bandwidth = entry_bandwidth(entry) > row->bandwidth ? entry_bandwidth(entry) : row->bandwidth;
    }
    rows->whole_ns += interval_length(account->when) / divisor;
    rows->steps = account->steps > rows->steps ? account->steps : rows->steps;
    rows->is_estimate |= account->is_estimate;
}

static void merge_lines(struct time_rows *rows) {
    struct time_rows lines = *rows;
    struct map places = {0};
    rows->all.items = NULL;
    rows->all.count = 0;
    for (size_t i = 0; i < lines.all.count; i++) {
        const struct time_row *line = &lines.all.items[i];
        struct time_row *row = row_for(rows, &places, (struct time_row){line->part, .is_idle = line->is_idle});
        row->ns += line->ns;
        row->lost_ns += line->lost_ns;
        if (line->site && line->ns > row->site_ns) {
            row->site = line->site;
            row->function = line->function;
            row->site_ns = line->ns;
        }
    }
    map_free(&places, NULL);
    free(lines.all.items);
}

static int compare_rows(const void *left, const void *right) {
    const struct time_row *a = left, *b = right;
    return a->ns != b->ns       ? COMPARE(b->ns, a->ns)
           : a->part != b->part ? COMPARE(a->part, b->part)
                                : strcmp(a->site ? a->site->label : "", b->site ? b->site->label : "");
}

struct time_rows time_rows_of(struct result_list results, bool is_by_line) {
    struct time_rows rows = {.process = results.count == 1 ? results.items[0]->process : NULL,
                             .processes = results.count};
    struct map places = {0};
    for (size_t i = 0; i < results.count; i++)
        add_account(&rows, &places, &results.items[i]->account, (int64_t)results.count);
    map_free(&places, NULL);
    if (!is_by_line)
        merge_lines(&rows);
    VECTOR_SORT(rows.all, compare_rows);
    return rows;
}

struct time_rows time_rows_of_job(const struct analysis *analysis) {
    struct result_list results = accounted_processes(analysis);
    struct time_rows rows = time_rows_of(results, false);
    free(results.items);
    return rows;
}

static const struct time_row *row_of(const void *row) {
    return row;
}

static const struct time_rows *rows_of(const struct cell *cell) {
    return cell->whole;
}

static void get_part(struct cell *cell, const void *row) {
    cell_string(cell, part_name(row_of(row)->part));
}

static void show_idle(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->is_idle ? "idles" : row_of(row)->part == PART_UNKNOWN ? "unknown" : "works");
}

static void show_time(struct cell *cell, const void *row) {
    text_format(cell_text(cell), "%s%s", rows_of(cell)->is_estimate ? "~" : "", unit_duration(row_of(row)->ns).text);
}

static void get_share(struct cell *cell, const void *row) {
    cell_share(cell, row_of(row)->ns, rows_of(cell)->whole_ns);
}

static void get_step_time(struct cell *cell, const void *row) {
    cell_number(cell, rows_of(cell)->steps ? row_of(row)->ns / (int64_t)rows_of(cell)->steps : -1);
}

static void get_estimate(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, rows_of(cell)->is_estimate);
}

static void get_line(struct cell *cell, const void *row) {
    cell_site(cell, row_of(row)->site);
}

static void get_label(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->site ? row_of(row)->site->label : NULL);
}

static void get_collective(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->op ? row_of(row)->op->shape.kind : NULL);
}

static void get_bytes(struct cell *cell, const void *row) {
    cell_number(cell, row_of(row)->op ? row_of(row)->op->shape.tensor_bytes : -1);
}

static void get_bandwidth(struct cell *cell, const void *row) {
    if (row_of(row)->bandwidth >= 0)
        cell_real(cell, row_of(row)->bandwidth / 1e9);
}

static void get_rank(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, rows_of(cell)->process ? rows_of(cell)->process->rank : -1);
}

static void get_pid(struct cell *cell, const void *unused) {
    (void)unused;
    cell_number(cell, rows_of(cell)->process ? (int64_t)rows_of(cell)->process->pid : -1);
}

static const struct column columns[] = {
    {"part", "part", UNIT_TEXT, GET(get_part), "one of [these](commands.md#time)"},
    {"idle", "the device", UNIT_FLAG, MEMBER(time_row, is_idle), "the device has nothing to do", .show = show_idle},
    {"time_ns", "time", UNIT_DURATION, MEMBER(time_row, ns), "the rows of a process add up to its steps' `duration_ns`",
     COLUMN_BAR, .show = show_time},
    {"share", "share", UNIT_SHARE, GET(get_share), "of that sum"},
    {"step_ns", "a step", UNIT_DURATION, GET(get_step_time), "its mean in a step", COLUMN_SPARSE},
    {"avoidable_ns", "avoidable", UNIT_DURATION, MEMBER(time_row, lost_ns),
     "by which it made the steps after the warm-up longer", COLUMN_NONZERO | COLUMN_OPTIONAL},
    {"estimate", "estimate", UNIT_FLAG, GET(get_estimate),
     "some device times are not CUPTI's, so their places are guessed"},
    {"site", "site", UNIT_NESTED, GET(get_line),
     "the [line](#sites). In a row for a whole part, the one with the most"},
    {"label", "most at", UNIT_TEXT, GET(get_label), "the same in short",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"layer", "in", UNIT_TEXT, PART(time_row, function, get_layer),
     "for `compute`, the compiled function. In a row for a whole part, that of its line", COLUMN_SPARSE | COLUMN_CODE},
    {"collective", "collective", UNIT_TEXT, GET(get_collective), "its kind, such as `all_reduce`", COLUMN_SPARSE},
    {"bytes", "bytes", UNIT_BYTES, GET(get_bytes), "of one such call", COLUMN_SPARSE},
    {"gb_per_s", "GB/s", UNIT_REAL, GET(get_bandwidth),
     "those over the time of the quickest, which waited least for other ranks", COLUMN_SPARSE},
    {"rank", "rank", UNIT_ID, GET(get_rank), "unknown in a row for the whole job"},
    {"pid", "pid", UNIT_ID, GET(get_pid), "the same"},
};

const struct table time_table = {
    .name = "time",
    .meaning =
        "A part of the steps' time. `time` has a row for each process and line, and `summary` one for each part, "
        "with the mean of the processes.",
    COLUMNS(columns),
    .in_text = "idle,part,time_ns,share,step_ns,label,layer,collective,bytes,gb_per_s",
    .in_page = "idle,part,time_ns,share,step_ns,avoidable_ns,label",
};

char *time_headline(const struct time_rows *rows) {
    struct text line = {0};
    int64_t idle_ns = 0, unknown_ns = 0;
    for (size_t i = 0; i < rows->all.count; i++) {
        idle_ns += rows->all.items[i].is_idle ? rows->all.items[i].ns : 0;
        unknown_ns += rows->all.items[i].part == PART_UNKNOWN ? rows->all.items[i].ns : 0;
    }
    if (rows->steps)
        text_format(&line, "%s step%s took %s", unit_count((int64_t)rows->steps).text, plural(rows->steps),
                    unit_duration(rows->whole_ns).text);
    else
        text_format(&line, "There are no steps. The GPU's work spans %s", unit_duration(rows->whole_ns).text);
    if (rows->processes > 1)
        text_format(&line, ", on average over %s processes", unit_count((int64_t)rows->processes).text);
    if (unknown_ns < rows->whole_ns)
        text_format(&line, ", and the device idled for %s%s of that",
                    unknown_ns > rows->whole_ns / 100 ? "at least "
                    : rows->is_estimate               ? "about "
                                                      : "",
                    unit_share(idle_ns, rows->whole_ns).text);
    text_add_char(&line, '.');
    return text_take(&line);
}

void time_add_brief(struct text *text, const struct time_rows *rows) {
    for (size_t i = 0; i < rows->all.count && i < BRIEF_PARTS && rows->all.items[i].ns >= rows->whole_ns / 100; i++)
        text_format(text, "%s%s %s", i ? ", " : "", part_name(rows->all.items[i].part),
                    unit_share(rows->all.items[i].ns, rows->whole_ns).text);
}

void time_print(const struct terminal *terminal, const struct time_rows *rows, struct excerpt excerpt,
                const char *heading) {
    struct listing listing = listing_begin(&time_table, excerpt, NULL);
    for (size_t i = 0; i < rows->all.count; i++)
        if (excerpt.rows == SIZE_MAX || rows->all.items[i].ns >= rows->whole_ns / 1000)
            listing_add(&listing, rows, &rows->all.items[i]);
    listing_print(&listing, terminal, heading);
}
