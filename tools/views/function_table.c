#include "tools/analysis/totals.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/function_view.h"

static void get_function(struct cell *cell, const void *unused) {
    (void)unused;
    cell_string(cell, ((const struct function_total *)cell->whole)->name);
}

static void show_status(struct cell *cell, const void *row) {
    const struct failure_total *failure = row;
    text_format(cell_text(cell), "%s (%d)", or_unknown(failure->status_name), (int)failure->status);
}

static const struct column failure_columns[] = {
    {"function", "function", UNIT_TEXT, GET(get_function), "that failed", COLUMN_CUT_END},
    {"status", "number", UNIT_ID, PART(failure_total, status, get_signed), "the number that it returned"},
    {"status_name", "status", UNIT_TEXT, MEMBER(failure_total, status_name), "that number's name", COLUMN_CUT_END,
     .show = show_status},
    {"calls", "times", UNIT_COUNT, MEMBER(failure_total, count), "with those that the size cap dropped"},
    {"first_id", "first id", UNIT_ID, MEMBER(failure_total, first_id), "of the first such call"},
};

const struct table failure_table = {
    .name = "failures",
    .meaning = "A status with which a function failed, in `failures` of `functions`.",
    COLUMNS(failure_columns),
    .in_text = "function,status_name,calls,first_id",
};

/* -1 if no call of it returned. */
static int64_t host_time(const struct function_total *total) {
    return total->host_ns ? (int64_t)total->host_ns : -1;
}

/* Programs get a 0 that they can add up, and people are told that it is unknown. */
static void get_host_time(struct cell *cell, const void *row) {
    const struct function_total *total = row;
    cell_number(cell, cell->form == FORM_TEXT || cell->form == FORM_PAGE ? host_time(total) : (int64_t)total->host_ns);
}

static void get_share(struct cell *cell, const void *total) {
    cell_share(cell, host_time(total), (int64_t)((const struct call_counts *)cell->whole)->host_ns);
}

static void get_mean(struct cell *cell, const void *row) {
    const struct function_total *total = row;
    if (host_time(total) > 0 && total->calls)
        cell_number(cell, (int64_t)(total->host_ns / total->calls));
}

static void get_first_failure(struct cell *cell, const void *row) {
    const struct function_total *total = row;
    cell_string(cell, total->failures.count ? total->failures.items[0].status_name : NULL);
    cell->is_omitted = !total->failures.count;
}

static void get_failures(struct cell *cell, const void *row) {
    const struct function_total *total = row;
    CELL_ROWS(cell, &failure_table, total, total->failures);
}

static const struct column columns[] = {
    {"function", "function", UNIT_TEXT, MEMBER(function_total, name), "its name", COLUMN_CUT_END | COLUMN_CODE},
    {"calls", "calls", UNIT_COUNT, MEMBER(function_total, calls), "with those that the size cap dropped"},
    {"errors", "failed", UNIT_COUNT, MEMBER(function_total, errors), "calls that failed", COLUMN_NONZERO},
    {"host_ns", "host time", UNIT_DURATION, GET(get_host_time), "in its calls, with those nested in them", COLUMN_BAR},
    {"outermost_ns", "outermost", UNIT_DURATION, MEMBER(function_total, outermost_ns),
     "the same, of the calls that the application itself made"},
    {"share", "share", UNIT_SHARE, GET(get_share),
     "of the run's host time. With nested calls, shares add up to more than 1"},
    {"mean_ns", "per call", UNIT_DURATION, GET(get_mean), "the mean host time", COLUMN_OPTIONAL},
    {"status_name", "first failure", UNIT_TEXT, GET(get_first_failure), "only if it failed: the first status",
     COLUMN_SPARSE | COLUMN_CODE},
    {"failures", "failures", UNIT_NESTED, GET(get_failures), "a list of [failures](#failures)"},
};

const struct table function_table = {
    .name = "functions",
    .meaning = "The totals of a function, in `summary`.",
    COLUMNS(columns),
    .in_text = "function,calls,errors,host_ns,share,mean_ns",
    .in_page = "function,calls,errors,status_name,host_ns",
};
