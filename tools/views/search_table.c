#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/op_view.h"

/* The whole of a candidate. */
struct contest {
    const struct ops *ops;
    const struct search *search;
};

/* A plan's time is known only from its own executions, as when a framework tries each one. */
static void get_time(struct cell *cell, const void *row) {
    const struct contest *contest = cell->whole;
    const struct candidate *candidate = row;
    const struct op *op = candidate->time_ns < 0 ? ops_find_candidate(contest->ops, contest->search, candidate) : NULL;
    cell_number(cell, op && op->timed_calls ? op_device_ns(op) / (int64_t)op->timed_calls : candidate->time_ns);
}

static bool is_used(const struct contest *contest, const struct candidate *candidate) {
    return contest->search->was_used && contest->search->used_key == candidate->algorithm_key;
}

static void get_used(struct cell *cell, const void *candidate) {
    cell_number(cell, is_used(cell->whole, candidate));
}

static void show_algorithm(struct cell *cell, const void *candidate) {
    cell_string(cell, algorithm_short_name(((const struct candidate *)candidate)->algorithm));
}

static void show_outcome(struct cell *cell, const void *candidate) {
    bool says_used = !cell->is_chosen && is_used(cell->whole, candidate);
    cell_string(cell, says_used ? "used" : ((const struct candidate *)candidate)->failure);
}

static enum style candidate_style(const void *contest, const void *candidate) {
    if (is_used(contest, candidate))
        return STYLE_GOOD;
    return ((const struct candidate *)candidate)->failure ? STYLE_DIM : STYLE_PLAIN;
}

static const struct column candidate_columns[] = {
    {"algorithm", "algorithm", UNIT_TEXT, MEMBER(candidate, algorithm), "as in `ops`", COLUMN_WRAP,
     .show = show_algorithm},
    {"time_ns", "time", UNIT_DURATION, GET(get_time), "of one call, from `cudnnFind…` or from device timing"},
    {"workspace_bytes", "workspace", UNIT_BYTES, MEMBER(candidate, workspace), "what it requires"},
    {"failure", "", UNIT_TEXT, MEMBER(candidate, failure), "why it cannot be used", COLUMN_SPARSE,
     .show = show_outcome},
    {"used", "used", UNIT_FLAG, GET(get_used), "it is the one that ran last"},
};

const struct table candidate_table = {
    .name = "candidates",
    .meaning = "An algorithm that was considered for a shape, in `candidates` of `ops` and of `searches`.",
    COLUMNS(candidate_columns),
    .in_text = "algorithm,time_ns,workspace_bytes,failure",
    .style = candidate_style,
};

void cell_candidates(struct cell *cell, const struct ops *ops, const struct search *search) {
    static const struct search none;
    struct contest contest = {ops, search ? search : &none};
    CELL_ROWS(cell, &candidate_table, &contest, contest.search->candidates);
}

static void get_candidates(struct cell *cell, const void *search) {
    cell_candidates(cell, cell->whole, search);
}

static const struct column search_columns[] = {
    {"op", "operation", UNIT_TEXT, PART(search, shape, get_shape_kind), "as in `ops`"},
    {"shape", "shape", UNIT_TEXT, PART(search, shape, get_shape_text), "as in `ops`"},
    {"details", "details", UNIT_MEMBERS, PART(search, shape, get_shape_fields), "the shape's own fields, as in `ops`"},
    {"function", "function", UNIT_TEXT, MEMBER(search, function), "that searched"},
    {"calls", "calls", UNIT_COUNT, MEMBER(search, calls), "of that function, for this shape"},
    {"host_ns", "host", UNIT_DURATION, MEMBER(search, host_ns), "in those calls"},
    {"candidates", "candidates", UNIT_NESTED, GET(get_candidates), "a list of [candidates](#candidates)"},
};

const struct table search_table = {
    .name = "searches",
    .meaning = "The search for one shape's algorithm, in `ops --searches`.",
    COLUMNS(search_columns),
};

void search_print(const struct terminal *terminal, const struct ops *ops, const struct search *search,
                  const char *columns) {
    struct listing listing = listing_begin(&candidate_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    struct text shape = {0};
    op_shape_add_text(&shape, &search->shape);
    terminal_line(terminal, STYLE_BOLD, "%s %s", search->shape.kind, text_string(&shape));
    terminal_line(terminal, STYLE_PLAIN, "%s: %s call%s, %s", search->function, unit_count((int64_t)search->calls).text,
                  plural(search->calls), unit_duration((int64_t)search->host_ns).text);
    text_free(&shape);
    for (size_t i = 0; i < search->candidates.count; i++)
        listing_add(&listing, &(struct contest){ops, search}, &search->candidates.items[i]);
    listing_print(&listing, terminal, NULL);
}
