#include "tools/render/table_json.h"
#include "tools/views/site_view.h"

static void get_line(struct cell *cell, const void *site) {
    cell_id(cell, (uint64_t)((const struct site *)site)->line);
}

static const struct column columns[] = {
    {"file", "file", UNIT_TEXT, MEMBER(site, file), "as the program knew it; without debug information, the binary"},
    {"line", "line", UNIT_ID, GET(get_line), "in that file"},
    {"function", "function", UNIT_TEXT, MEMBER(site, function), "that the line is in"},
};

const struct table site_table = {
    .name = "sites",
    .meaning = "A line of the program. A call's site is the innermost frame outside installed packages and the "
               "standard library, or else the innermost one. A `stack` is a list of them, innermost first.",
    COLUMNS(columns),
};

static const struct site *site_of(const void *total) {
    static const struct site further = {.file = "(further lines)"};
    const struct site *site = ((const struct site_total *)total)->site;
    return site ? site : &further;
}

static void get_total_file(struct cell *cell, const void *total) {
    cell_string(cell, site_of(total)->file);
}

static void get_total_line(struct cell *cell, const void *total) {
    get_line(cell, site_of(total));
}

static void get_total_function(struct cell *cell, const void *total) {
    cell_string(cell, site_of(total)->function);
}

static void get_total_time(struct cell *cell, const void *total) {
    cell_id(cell, ((const struct site_total *)total)->device_ns);
}

static const struct column total_columns[] = {
    {"file", "file", UNIT_TEXT, GET(get_total_file), "as in a [site](#sites)"},
    {"line", "line", UNIT_ID, GET(get_total_line), "the same"},
    {"function", "function", UNIT_TEXT, GET(get_total_function), "the same"},
    {"backward", "backward", UNIT_FLAG, MEMBER(site_total, is_backward), "it is the backward pass of that line"},
    {"count", "count", UNIT_COUNT, MEMBER(site_total, count), "of calls or launches"},
    {"device_ns", "device", UNIT_DURATION, GET(get_total_time), "their time"},
};

const struct table site_total_table = {
    .name = "site totals",
    .meaning = "A line that an operation or a kernel comes from, in `sites`. The costliest come first. Past 1,024, "
               "further lines share the last row, whose `file` is `(further lines)`.",
    COLUMNS(total_columns),
};

static bool is_for_people(const struct cell *cell) {
    return cell->form == FORM_TEXT || cell->form == FORM_PAGE;
}

void cell_site(struct cell *cell, const struct site *site) {
    if (site && is_for_people(cell))
        cell_string(cell, site->label);
    else if (site)
        row_write(cell_nested(cell), NULL, &site_table, NULL, site);
}

void cell_stack(struct cell *cell, const struct stack *stack) {
    if (!stack)
        return;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (; stack; stack = stack->outer)
        row_write(json, NULL, &site_table, NULL, stack->frame);
    json_close(json, ']');
}

void get_site_of_stack(struct cell *cell, const void *stack) {
    cell_site(cell, stack_site(*(const struct stack *const *)stack));
}

void get_site_totals(struct cell *cell, const void *member) {
    const struct site_totals *totals = member;
    if (!is_for_people(cell)) {
        CELL_ROWS(cell, &site_total_table, NULL, *totals);
    } else if (totals->count) {
        text_format(cell_text(cell), "%s%s", totals->items[0].site->label,
                    totals->items[0].is_backward ? " (backward)" : "");
        if (!totals->items[totals->count - 1].site)
            text_format(cell_text(cell), " +%zu and more", totals->count - 2);
        else if (totals->count > 1)
            text_format(cell_text(cell), " +%zu", totals->count - 1);
    }
}
