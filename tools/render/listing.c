#include "tools/render/listing.h"

#include "tools/render/units.h"

struct listing listing_begin(const struct table *table, struct excerpt excerpt, const char *keys) {
    keys = excerpt.columns ? excerpt.columns : keys ? keys : table->in_text;
    return (struct listing){.table = table,
                            .excerpt = excerpt,
                            .columns = table_select(table, keys),
                            .alike.keeps_apart = excerpt.rows == SIZE_MAX};
}

void listing_leave_out(struct listing *listing, const char *keys) {
    if (listing->excerpt.columns)
        return;
    struct column_list unwanted = table_select(listing->table, keys), *columns = &listing->columns;
    size_t kept = 0;
    for (size_t i = 0; i < columns->count; i++) {
        bool is_wanted = true;
        for (size_t j = 0; j < unwanted.count; j++)
            is_wanted &= columns->items[i] != unwanted.items[j];
        if (is_wanted)
            columns->items[kept++] = columns->items[i];
    }
    columns->count = kept;
    free(unwanted.items);
}

static void number_add_text(struct text *text, enum unit unit, const struct cell *cell) {
    if (unit == UNIT_FLAG)
        text_add(text, cell->number ? "yes" : "no");
    else if (unit == UNIT_ADDRESS)
        text_add_hex(text, (uint64_t)cell->number);
    else if (unit == UNIT_ID)
        text_add_signed(text, cell->number);
    else if (unit == UNIT_TIME)
        text_add(text, unit_time(cell->number).text);
    else if (unit == UNIT_COUNT)
        text_add(text, unit_count(cell->number).text);
    else if (unit == UNIT_BYTES)
        text_add(text, unit_bytes(cell->number).text);
    else if (unit == UNIT_DURATION)
        text_add(text, unit_duration(cell->number).text);
    else if (unit == UNIT_SHARE)
        text_add(text, unit_fraction(cell->real).text);
    else if (cell->real > 0 && cell->real < 0.01)
        text_add(text, "<0.01");
    else
        text_format(text, "%.*f", cell->real < 10 ? 2 : cell->real < 100, cell->real);
}

static void cell_add_text(struct text *text, const struct listing *listing, const struct column *column,
                          const void *whole, const void *row) {
    struct json nested = {.plain = true};
    struct cell cell = {.form = FORM_TEXT,
                        .whole = whole,
                        .layout = listing->layout,
                        .is_chosen = listing->excerpt.columns,
                        .json = &nested};
    if (column->show)
        cell_read(&cell, column->show, row);
    else
        column_read(column, &cell, row);
    if (!cell.is_known)
        text_add(text, cell.is_omitted ? "-" : !cell.is_chosen && column->flags & COLUMN_SPARSE ? "" : "unknown");
    else if (column->show || column->unit == UNIT_TEXT || column->unit == UNIT_LINES ||
             (column->unit == UNIT_NESTED && !nested.text.length))
        text_add_span(text, cell.text);
    else if (column->unit >= UNIT_NESTED)
        text_add_span(text, text_span(&nested.text));
    else if (cell.number || cell.is_chosen || !(column->flags & COLUMN_NONZERO))
        number_add_text(text, column->unit, &cell);
    text_free(&cell.buffer);
    json_free(&nested);
}

static const struct column *rank_column(const struct listing *listing) {
    for (size_t i = 0; i < listing->columns.count; i++)
        if (listing->columns.items[i]->flags & COLUMN_RANK)
            return listing->columns.items[i];
    return NULL;
}

/* -1 when unknown. */
static double read_number(const struct column *column, const void *whole, const void *row) {
    struct cell cell = {.form = FORM_EXPORT, .whole = whole};
    column_read(column, &cell, row);
    return !cell.is_known ? -1 : unit_is_real(column->unit) ? cell.real : (double)cell.number;
}

/* What the user asked for is never hidden behind another rank's. */
static void describe_cell(struct listing *listing, const struct column *column, const void *whole, const void *row,
                          struct span text) {
    if (column->flags & COLUMN_RANK || (column->flags & COLUMN_OWN && !listing->excerpt.columns))
        return;
    if (column->unit >= UNIT_COUNT && column->unit <= UNIT_SHARE)
        alike_add_figure(&listing->alike, column->unit, read_number(column, whole, row));
    else
        alike_add_fact(&listing->alike, text);
}

void listing_add(struct listing *listing, const void *whole, const void *row) {
    const struct column *rank_of = rank_column(listing);
    /* Any rank may turn out to be the odd one, so all are kept until the end. */
    if (listing->count++ >= listing->excerpt.rows && !rank_of)
        return;
    enum style style = listing->table->style ? listing->table->style(whole, row) : STYLE_PLAIN;
    struct text text = {0};
    if (rank_of)
        alike_add(&listing->alike, (int)read_number(rank_of, whole, row),
                  style == STYLE_ERROR || style == STYLE_WARNING);
    for (size_t i = 0; i < listing->columns.count; i++, text.length = 0) {
        const struct column *column = listing->columns.items[i];
        cell_add_text(&text, listing, column, whole, row);
        listing->text.style = column->flags & COLUMN_ALARM ? STYLE_ERROR : style;
        text_table_add(&listing->text, text_string(&text));
        if (rank_of)
            describe_cell(listing, column, whole, row, text_span(&text));
    }
    text_free(&text);
}

static const struct text_cell *cell_of(const struct listing *listing, const struct alike_member *member,
                                       size_t column) {
    return &listing->text.cells.items[member->index * listing->columns.count + column];
}

static struct text_cell shared_cell(const struct listing *listing, const struct alike_group *group, size_t column) {
    unsigned flags = listing->columns.items[column]->flags;
    const struct text_cell *cell = cell_of(listing, flags & COLUMN_OWN ? *group->members.items : group->shown, column);
    struct text text = {0};
    bool varies = false;
    for (size_t i = 0; flags & COLUMN_OWN && i < group->members.count; i++)
        varies |= strcmp(cell_of(listing, group->members.items[i], column)->text, cell->text) != 0;
    if (flags & COLUMN_RANK && group->members.count > 1)
        alike_add_ranks(&text, group);
    else
        text_format(&text, "%s%s", cell->text, varies ? "…" : "");
    return (struct text_cell){text_take(&text), cell->style};
}

/* Leaves one row for each group of ranks. */
static void share_rows(struct listing *listing) {
    struct alike *alike = &listing->alike;
    struct text_table shared = {0};
    alike_finish(alike, listing->excerpt.rows);
    for (size_t i = 0; i < alike->groups.count; i++)
        for (size_t column = 0; column < listing->columns.count; column++)
            *VECTOR_PUSH(shared.cells) = shared_cell(listing, &alike->groups.items[i], column);
    text_table_clear(&listing->text);
    listing->text = shared;
}

/* What the user asked for goes by its key, and is never cut or left out. */
static struct text_column text_column_of(const struct column *column, bool is_chosen) {
    unsigned flags = (is_chosen ? 0 : column->flags) | (unit_is_number(column->unit) ? COLUMN_RIGHT : 0);
    return (struct text_column){is_chosen ? column->key : column->title, flags};
}

void listing_print(struct listing *listing, const struct terminal *terminal, const char *heading) {
    struct text_column *columns = allocate(listing->columns.count * sizeof *columns);
    for (size_t i = 0; i < listing->columns.count; i++) {
        columns[i] = text_column_of(listing->columns.items[i], listing->excerpt.columns);
        if (listing->columns.items[i] == listing->sorted_by)
            columns[i].flags &= ~(unsigned)COLUMN_OPTIONAL;
    }
    if (listing->alike.members.count)
        share_rows(listing);
    listing->text.columns = columns;
    listing->text.column_count = listing->columns.count;
    if (heading && listing->count)
        terminal_heading(terminal, heading);
    text_table_print(&listing->text, terminal);
    if (listing->alike.members.count)
        alike_print_rest(terminal, &listing->alike);
    else
        print_rest(terminal, listing->count, listing->excerpt.rows);
    alike_free(&listing->alike);
    free(listing->columns.items);
    free(columns);
}

void print_rest(const struct terminal *terminal, size_t count, size_t shown) {
    if (count > shown)
        terminal_line(terminal, STYLE_DIM, "… and %s more", unit_count((int64_t)(count - shown)).text);
}
