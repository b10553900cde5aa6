#include "tools/render/text_table.h"

enum {
    GAP = 2,
    COMFORTABLE_WIDTH = 32, /* columns are cut this far before any is left out */
    MIN_WIDTH = 12,
    FLEXIBLE = COLUMN_CUT_END | COLUMN_CUT_START | COLUMN_WRAP,
};

void text_table_add(struct text_table *table, const char *text) {
    struct text escaped = {0};
    text_add_escaped(&escaped, span_of(text));
    *VECTOR_PUSH(table->cells) = (struct text_cell){text_take(&escaped), table->style};
}

void text_table_format(struct text_table *table, const char *format, ...) {
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    text_table_add(table, text_string(&text));
    text_free(&text);
}

static void measure(const struct text_table *table, size_t *widths) {
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->column_count, width = display_width(span_of(table->cells.items[i].text));
        size_t title = display_width(span_of(table->columns[column].title));
        if (width && width < title)
            width = title;
        if (width > widths[column])
            widths[column] = width;
    }
}

/* The width of a line if no flexible column were wider than `limit`. */
static size_t line_width(const struct text_table *table, const size_t *widths, size_t limit) {
    size_t total = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (widths[i])
            total += (total ? GAP : 0) + (table->columns[i].flags & FLEXIBLE && widths[i] > limit ? limit : widths[i]);
    return total;
}

static void fit(const struct text_table *table, size_t *widths, size_t available) {
    for (size_t i = table->column_count; i-- > 0 && line_width(table, widths, COMFORTABLE_WIDTH) > available;)
        if (table->columns[i].flags & COLUMN_OPTIONAL)
            widths[i] = 0;
    size_t limit = available;
    while (limit > MIN_WIDTH && line_width(table, widths, limit) > available)
        limit--;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].flags & FLEXIBLE && widths[i] > limit)
            widths[i] = limit;
}

static size_t wrap_point(struct span text, size_t width) {
    size_t fits = display_prefix(text, width), space = 0;
    for (size_t at = fits; at > 0; at--) {
        if (text.text[at] == ' ' && text.text[at - 1] == ',')
            return at;
        if (text.text[at] == ' ' && !space)
            space = at;
    }
    return space ? space : fits;
}

/* Moves to `piece` as much of `rest` as one line of the column shows. */
static void take_piece(struct text *piece, struct span *rest, size_t width, unsigned flags) {
    struct span text = *rest;
    size_t full = display_width(text);
    rest->length = 0;
    if (full <= width) {
        text_add_span(piece, text);
    } else if (flags & COLUMN_WRAP) {
        size_t length = wrap_point(text, width), skipped = length + (text.text[length] == ' ');
        text_add_span(piece, (struct span){text.text, length});
        *rest = (struct span){text.text + skipped, text.length - skipped};
    } else if (flags & COLUMN_CUT_START) {
        size_t skipped = display_prefix(text, full - width + 2);
        text_add(piece, "…");
        text_add_span(piece, (struct span){text.text + skipped, text.length - skipped});
    } else {
        text_add_span(piece, (struct span){text.text, display_prefix(text, width - 1)});
        text_add(piece, "…");
    }
}

static void print_row(const struct text_table *table, const struct terminal *terminal, const size_t *widths,
                      const struct text_cell *cells) {
    struct span *rests = allocate(table->column_count * sizeof *rests);
    struct text piece = {0};
    for (size_t i = 0; i < table->column_count; i++)
        rests[i] = span_of(cells ? cells[i].text : table->columns[i].title);
    for (bool more = true; more; terminal_blank(terminal)) {
        size_t spaces = 0; /* owed to the next piece, so that no line ends in them */
        more = false;
        for (size_t i = 0; i < table->column_count; i++) {
            if (!widths[i])
                continue;
            piece.length = 0;
            take_piece(&piece, &rests[i], widths[i], table->columns[i].flags);
            more |= rests[i].length > 0;
            size_t width = display_width(text_span(&piece)), padding = widths[i] > width ? widths[i] - width : 0;
            size_t before = table->columns[i].flags & COLUMN_RIGHT ? padding : 0;
            spaces += before;
            if (piece.length) {
                fprintf(terminal->file, "%*s", (int)spaces, "");
                terminal_write(terminal, cells ? cells[i].style : STYLE_DIM, text_span(&piece));
                spaces = 0;
            }
            spaces += padding - before + GAP;
        }
    }
    text_free(&piece);
    free(rests);
}

void text_table_print(struct text_table *table, const struct terminal *terminal) {
    size_t *widths = allocate(table->column_count * sizeof *widths);
    measure(table, widths);
    if (terminal->width)
        fit(table, widths, terminal->width);
    if (table->cells.count)
        print_row(table, terminal, widths, NULL);
    for (size_t i = 0; i + table->column_count <= table->cells.count; i += table->column_count)
        print_row(table, terminal, widths, &table->cells.items[i]);
    text_table_clear(table);
    free(widths);
}

void text_table_clear(struct text_table *table) {
    while (table->cells.count)
        free(table->cells.items[--table->cells.count].text);
    free(table->cells.items);
    table->cells.items = NULL;
}
