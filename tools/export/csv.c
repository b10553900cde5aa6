#include "tools/export/csv.h"

#include "tools/output/output_file.h"

/* Some spreadsheets trim spaces first. Tabs and carriage returns have been escaped. */
static bool looks_like_formula(struct span text) {
    size_t at = 0;
    while (at < text.length && (text.text[at] == ' ' || text.text[at] == '\n'))
        at++;
    return at < text.length && strchr("=+-@", text.text[at]);
}

/* Text is always quoted, since in some locales a spreadsheet also splits at semicolons. */
static void add_text(struct text *line, struct span text) {
    text_add(line, looks_like_formula(text) ? "\"'" : "\"");
    text_reserve(line, 2 * text.length);
    char *at = line->bytes + line->length;
    for (size_t i = 0; i < text.length; i++) {
        char character = text.text[i];
        *at++ = character;
        if (character == '"')
            *at++ = '"';
    }
    line->length = (size_t)(at - line->bytes);
    text_add_char(line, '"');
}

static void end_line(struct csv *csv) {
    csv->line.bytes[csv->line.length - 1] = '\n';
    output_write(csv->file, csv->line.bytes, csv->line.length);
    csv->line.length = 0;
}

static void write_row(void *context, const struct export_row *row) {
    struct csv *csv = context;
    for (const struct export_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        if (cell->kind == CELL_INTEGER)
            text_add_signed(&csv->line, cell->integer);
        else if (cell->kind == CELL_TEXT)
            add_text(&csv->line, row_cell_text(row, cell));
        text_add_char(&csv->line, ',');
    }
    end_line(csv);
}

struct row_sink csv_begin(struct csv *csv, FILE *file, enum table_id table) {
    *csv = (struct csv){.file = file};
    struct span rest = span_of(table_columns(table));
    do {
        text_add_span(&csv->line, span_cut(&rest, ' '));
        text_add_char(&csv->line, ',');
        span_cut(&rest, ' ');
    } while (rest.length);
    end_line(csv);
    return (struct row_sink){1U << table, write_row, csv};
}

void csv_finish(struct csv *csv) {
    text_free(&csv->line);
}
