#include "tools/frameworks/framework.h"
#include "tools/views/line_view.h"
#include "tools/views/timing_view.h"

static const struct site *chosen_frame(const struct stack *stack, const struct line_choice *choice) {
    for (const struct stack *at = choice->into ? stack : NULL; at; at = at->outer)
        if (strstr(at->frame->file, choice->into))
            return at->frame;
    for (const struct stack *at = choice->inside ? stack : NULL; at && at->frame != stack->site; at = at->outer)
        if (strstr(at->frame->file, "-packages/") && !(frame_roles(at->frame) & FRAME_IS_PLUMBING))
            return at->frame;
    return stack && choice->innermost ? stack->frame : stack_site(stack);
}

static uint64_t key_of(const struct site *site, bool by_function) {
    if (!site || !(by_function || site->line))
        return (uintptr_t)site;
    /* One line can hold several functions: a lambda, a comprehension. */
    uint64_t file = map_key(span_of(site->file)) * 1000003;
    if (!by_function)
        return file + (uint64_t)site->line;
    return (file + map_key(span_of(site->function ? site->function : ""))) * 1000003 + site->function_line;
}

static int compare_costs(const struct cost *a, const struct cost *b) {
    const uint64_t first[] = {a->device_ns, a->wait_ns, a->launches, a->allocated_bytes, a->away_ns},
                   second[] = {b->device_ns, b->wait_ns, b->launches, b->allocated_bytes, b->away_ns};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        if (first[i] != second[i])
            return COMPARE(second[i], first[i]);
    return 0;
}

static int compare_rows(const void *left, const void *right) {
    const struct line_row *a = *(struct line_row *const *)left, *b = *(struct line_row *const *)right;
    int order = compare_costs(&a->cost, &b->cost);
    return order ? order : COMPARE(a->site ? a->site->line : 0, b->site ? b->site->line : 0);
}

struct line_rows line_rows_of(const struct lines *lines, struct line_choice choice) {
    struct line_rows rows = {.choice = choice};
    struct map by_key = {0};
    for (size_t i = 0; i < lines->all.count; i++) {
        const struct stack_cost *entry = lines->all.items[i];
        const struct site *site = chosen_frame(entry->stack, &choice);
        cost_add(&rows.total, &entry->cost);
        if ((!compare_costs(&entry->cost, &(struct cost){0}) && !entry->cost.live_bytes) ||
            (choice.inside && key_of(stack_site(entry->stack), false) != key_of(choice.inside, false)))
            continue;
        struct line_row *row = map_get(&by_key, key_of(site, choice.by_function));
        if (!row)
            map_put(&by_key, key_of(site, choice.by_function), *VECTOR_PUSH(rows.all) = row = allocate(sizeof *row));
        if (compare_costs(&entry->cost, &row->largest_part) <= 0) {
            row->site = site;
            row->largest_part = entry->cost;
        }
        cost_add(&row->cost, &entry->cost);
    }
    map_free(&by_key, NULL);
    VECTOR_SORT(rows.all, compare_rows);
    return rows;
}

uint64_t line_time_ns(const struct line_row *row) {
    uint64_t on_host = row->cost.wait_ns + row->cost.away_ns - row->cost.start_up_ns;
    return row->cost.device_ns > on_host ? row->cost.device_ns : on_host;
}

static int compare_times(const void *left, const void *right) {
    int order = COMPARE(line_time_ns(*(struct line_row *const *)right), line_time_ns(*(struct line_row *const *)left));
    return order ? order : compare_rows(left, right);
}

void line_rows_sort_by_time(struct line_rows *rows) {
    VECTOR_SORT(rows->all, compare_times);
}

const struct site *line_rows_dominant(const struct line_rows *rows) {
    for (size_t i = 0; i < rows->all.count; i++)
        if (rows->all.items[i]->cost.device_ns > rows->total.device_ns / 4 * 3)
            return rows->all.items[i]->site;
    return NULL;
}

bool lines_print_inside(const struct terminal *terminal, const struct lines *lines, const struct site *site,
                        size_t count) {
    struct line_rows rows = line_rows_of(lines, (struct line_choice){.inside = site});
    struct listing listing = listing_begin(&line_table, (struct excerpt){count, NULL}, "label,device_ns,share,text");
    const struct site *top = line_rows_dominant(&rows);
    rows.shows_source = true;
    for (size_t i = 0; (!top || top->is_installed) && i < rows.all.count && i < count; i++)
        if (rows.all.items[i]->cost.device_ns && rows.all.items[i]->site && rows.all.items[i]->site->is_installed &&
            !site->is_installed)
            listing_add(&listing, &rows, rows.all.items[i]);
    bool has_any = listing.count;
    char *heading = string_format("Inside %s", site->label);
    listing_print(&listing, terminal, heading);
    free(heading);
    line_rows_free(&rows);
    return has_any;
}

void line_rows_free(struct line_rows *rows) {
    for (size_t i = 0; i < rows->all.count; i++)
        free(rows->all.items[i]);
    free(rows->all.items);
}

static const struct line_row *row_of(const void *row) {
    return row;
}

static const struct line_rows *rows_of(const struct cell *cell) {
    return cell->whole;
}

static void get_label(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->site ? row_of(row)->site->label : NULL);
}

static void show_label(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->site ? row_of(row)->site->label : "(no line)");
}

static void get_file(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->site ? row_of(row)->site->file : NULL);
}

static void get_line(struct cell *cell, const void *row) {
    cell_id(cell, row_of(row)->site ? (uint64_t)row_of(row)->site->line : 0);
}

static void get_function(struct cell *cell, const void *row) {
    cell_string(cell, row_of(row)->site ? row_of(row)->site->function : NULL);
}

/* A line with no work took no time, but only where anything was timed. */
static int64_t time_of(const struct cell *cell, const struct cost *cost, uint64_t ns) {
    return cost->pieces || (!cost->launches && rows_of(cell)->total.pieces) ? (int64_t)(ns & INT64_MAX) : -1;
}

static void get_device_time(struct cell *cell, const void *row) {
    cell_number(cell, time_of(cell, &row_of(row)->cost, row_of(row)->cost.device_ns));
}

static void show_device_time(struct cell *cell, const void *row) {
    const struct cost *cost = &row_of(row)->cost;
    cell_show_device_time(cell, cost->pieces ? (int64_t)(cost->device_ns & INT64_MAX) : -1, cost->source);
}

static void get_backward_time(struct cell *cell, const void *row) {
    cell_number(cell, time_of(cell, &row_of(row)->cost, row_of(row)->cost.backward_ns));
}

static void get_share(struct cell *cell, const void *row) {
    if (row_of(row)->cost.pieces)
        cell_share(cell, (int64_t)row_of(row)->cost.device_ns, (int64_t)rows_of(cell)->total.device_ns);
}

static void get_text(struct cell *cell, const void *row) {
    char *text = row_of(row)->site && rows_of(cell)->shows_source ? sites_source(row_of(row)->site) : NULL;
    if (text)
        text_add(cell_text(cell), text);
    free(text);
}

static const struct column columns[] = {
    {"label", "line", UNIT_TEXT, GET(get_label), "the file and line in short, or a notebook's cell",
     COLUMN_CUT_START | COLUMN_CODE, .show = show_label},
    {"file", "file", UNIT_TEXT, GET(get_file),
     "as in a [site](#sites). Unknown in the one row for all that has no site"},
    {"line", "number", UNIT_ID, GET(get_line), "the same. By function, the line that costs most"},
    {"function", "function", UNIT_TEXT, GET(get_function), "the same",
     COLUMN_OPTIONAL | COLUMN_CUT_END | COLUMN_SPARSE},
    {"device_ns", "device", UNIT_DURATION, GET(get_device_time),
     "of its kernels, copies and memsets, forward and backward", COLUMN_BAR | COLUMN_SPARSE, .show = show_device_time,
     .sort_words = "time"},
    {"share", "share", UNIT_SHARE, GET(get_share), "of all device time", COLUMN_SPARSE},
    {"backward_ns", "backward", UNIT_DURATION, GET(get_backward_time), "the part of `device_ns` in the backward pass",
     COLUMN_NONZERO | COLUMN_SPARSE | COLUMN_OPTIONAL},
    {"source", "source", UNIT_TEXT, PART(line_row, cost.source, get_source), "of the times, as in `kernels`"},
    {"launches", "launches", UNIT_COUNT, MEMBER(line_row, cost.launches), "of kernels",
     COLUMN_NONZERO | COLUMN_OPTIONAL, .sort_words = "launches"},
    {"wait_ns", "waiting", UNIT_DURATION, MEMBER(line_row, cost.wait_ns),
     "the host's time in its waits, copies and launches that block", COLUMN_NONZERO, .sort_words = "wait"},
    {"host_ns", "no GPU calls", UNIT_DURATION, MEMBER(line_row, cost.away_ns),
     "the time that Python was here in stretches of over 4 ms without a GPU call, by sampling", COLUMN_NONZERO,
     .sort_words = "host"},
    {"allocated_bytes", "allocated", UNIT_BYTES, MEMBER(line_row, cost.allocated_bytes),
     "of device memory, freed or not. Under a framework's cache, what the line made it grow by",
     COLUMN_NONZERO | COLUMN_OPTIONAL, .sort_words = "memory"},
    {"live_bytes", "live", UNIT_BYTES, MEMBER(line_row, cost.live_bytes), "the part of that which was never freed",
     COLUMN_NONZERO | COLUMN_OPTIONAL, .sort_words = "live"},
    {"text", "code", UNIT_TEXT, GET(get_text),
     "the line itself, if its file is at hand and unchanged. Never in the report or the exports",
     COLUMN_SPARSE | COLUMN_CUT_END | COLUMN_CODE},
};

const struct table line_table = {
    .name = "lines",
    .meaning = "A line of the program, or a function, in `lines`.",
    COLUMNS(columns),
    .in_text = "label,device_ns,share,launches,wait_ns,host_ns,live_bytes,backward_ns,allocated_bytes,text",
    .in_page = "label,function,device_ns,launches,wait_ns,host_ns,live_bytes",
    .ties = "wait_ns,launches,allocated_bytes,host_ns",
};
