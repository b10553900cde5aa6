#include "tools/render/sheet.h"

#include "tools/render/table_json.h"

static bool has_name(const struct sheet *sheet, const char *name) {
    for (size_t i = 0; i < sheet->origin_count; i++)
        if (strcmp(column_export_name(sheet->cells.items[i].column), name) == 0)
            return true;
    return false;
}

static void add_columns(struct sheet *sheet, const struct table *table) {
    struct column_list all = table_select(table, "all");
    for (size_t i = 0; i < all.count; i++) {
        enum unit unit = all.items[i]->unit;
        bool is_integer = unit == UNIT_FLAG || unit_is_number(unit);
        if (!has_name(sheet, column_export_name(all.items[i])))
            *VECTOR_PUSH(sheet->cells) = (struct sheet_cell){.column = all.items[i],
                                                             .type = unit_is_real(unit) ? SHEET_REAL
                                                                     : is_integer       ? SHEET_INTEGER
                                                                                        : SHEET_TEXT};
    }
    free(all.items);
}

void sheet_init(struct sheet *sheet, const struct table *origin, const struct table *table) {
    *sheet = (struct sheet){.table = table, .reading = {.form = FORM_EXPORT, .json = &sheet->texts}};
    add_columns(sheet, origin);
    sheet->origin_count = sheet->cells.count;
    add_columns(sheet, table);
}

static void add_lines(struct text *text, struct span lines) {
    while (lines.length) {
        text_add_escaped(text, span_cut(&lines, '\n'));
        text_add(text, lines.length ? "\n" : "");
    }
}

static void fill_text(struct sheet *sheet, struct sheet_cell *cell, const void *row) {
    struct cell *value = &sheet->reading;
    struct text *texts = &sheet->texts.text;
    enum unit unit = cell->column->unit;
    cell->start = texts->length;
    sheet->texts.after_value = false;
    if (unit == UNIT_MEMBERS)
        row_write(cell_nested(value), NULL, sheet->table, value->whole, row);
    else
        column_read(cell->column, value, row);
    if (value->is_known && unit == UNIT_TEXT)
        text_add_escaped(texts, value->text);
    else if (value->is_known && unit == UNIT_LINES)
        add_lines(texts, value->text);
    else if (value->is_known && unit == UNIT_ADDRESS)
        text_add_hex(texts, (uint64_t)value->number);
    cell->length = texts->length - cell->start;
}

void sheet_fill(struct sheet *sheet, const void *origin, const void *whole, const void *row) {
    struct cell *value = &sheet->reading;
    sheet->texts.text.length = 0;
    value->whole = whole;
    for (size_t i = 0; i < sheet->cells.count; i++) {
        struct sheet_cell *cell = &sheet->cells.items[i];
        const void *source = i < sheet->origin_count ? origin : row;
        if (cell->type == SHEET_TEXT) {
            fill_text(sheet, cell, source);
        } else {
            column_read(cell->column, value, source);
            cell->integer = value->number;
            cell->real = value->real;
        }
        cell->is_known = value->is_known;
    }
}

void sheet_free(struct sheet *sheet) {
    free(sheet->cells.items);
    json_free(&sheet->texts);
    text_free(&sheet->reading.buffer);
}
