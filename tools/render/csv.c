#include "tools/render/csv.h"

#include "tools/render/output_file.h"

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

/* A whole number keeps its point, so that a program that guesses a column's type guesses right. */
static void add_real(struct text *line, double real) {
    struct json digits = {0};
    json_real(&digits, NULL, real);
    text_format(line, "%s%s", text_string(&digits.text), strpbrk(text_string(&digits.text), ".e") ? "" : ".0");
    json_free(&digits);
}

static void end_line(struct csv *csv) {
    csv->line.bytes[csv->line.length - 1] = '\n';
    output_write(csv->file, csv->line.bytes, csv->line.length);
    csv->line.length = 0;
}

static void write_names(void *context, struct sheet *sheet) {
    struct csv *csv = context;
    for (size_t i = 0; i < sheet->cells.count; i++)
        text_format(&csv->line, "%s,", column_export_name(sheet->cells.items[i].column));
    end_line(csv);
}

static void write_row(void *context, const struct sheet *sheet) {
    struct csv *csv = context;
    for (const struct sheet_cell *cell = sheet->cells.items; cell < sheet->cells.items + sheet->cells.count; cell++) {
        if (cell->is_known && cell->type == SHEET_INTEGER)
            text_add_signed(&csv->line, cell->integer);
        else if (cell->is_known && cell->type == SHEET_TEXT)
            add_text(&csv->line, sheet_text(sheet, cell));
        else if (cell->is_known)
            add_real(&csv->line, cell->real);
        text_add_char(&csv->line, ',');
    }
    end_line(csv);
}

struct sheet_sink csv_begin(struct csv *csv, FILE *file) {
    *csv = (struct csv){.file = file};
    return (struct sheet_sink){write_names, write_row, csv};
}

void csv_finish(struct csv *csv) {
    text_free(&csv->line);
}
