#include "tools/render/table_json.h"

static void scalar_write(struct json *json, enum unit unit, const struct cell *cell) {
    if (!cell->is_known)
        json_null(json, NULL);
    else if (unit == UNIT_TEXT || unit == UNIT_LINES || unit == UNIT_NESTED) /* which people may get as text */
        json_span(json, NULL, cell->text);
    else if (unit == UNIT_FLAG)
        json_bool(json, NULL, cell->number);
    else if (unit == UNIT_ADDRESS)
        json_pointer(json, NULL, (uint64_t)cell->number);
    else if (unit_is_real(unit))
        json_real(json, NULL, cell->real);
    else
        json_integer(json, NULL, cell->number);
}

static void members_write(struct cell *cell, const struct table *table, const void *row) {
    struct json *json = cell->json;
    if (table->base)
        members_write(cell, table->base, row);
    for (const struct column *column = table->columns; column < table->columns + table->column_count; column++) {
        size_t length = json->text.length;
        cell->key = column->unit == UNIT_MEMBERS ? NULL : column->key;
        column_read(column, cell, row);
        bool is_written = json->text.length != length;
        if (is_written || cell->is_omitted || !cell->key)
            continue;
        json_own_key(json, column->key);
        scalar_write(json, column->unit, cell);
    }
}

static void object_write(struct cell *cell, const char *key, const struct table *table, const void *row) {
    json_open(cell->json, key, '{');
    members_write(cell, table, row);
    json_close(cell->json, '}');
    text_free(&cell->buffer);
}

void row_write(struct json *json, const char *key, const struct table *table, const void *whole, const void *row) {
    object_write(&(struct cell){.form = FORM_JSON, .whole = whole, .json = json}, key, table, row);
}

void row_print_json(const struct table *table, const void *whole, const void *row) {
    struct json json = {0};
    row_write(&json, NULL, table, whole, row);
    json_print_line(&json, stdout);
    json_free(&json);
}

void rows_write(struct json *json, const char *key, const struct table *table, const void *whole, const void *rows,
                size_t count, size_t size) {
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        row_write(json, NULL, table, whole, (const char *)rows + i * size);
    json_close(json, ']');
}

static void page_column_write(struct json *json, const struct column *column) {
    json_open(json, NULL, '{');
    json_string(json, "key", column->key);
    json_string(json, "title", *column->title ? column->title : column->key);
    json_string(json, "unit", unit_name(column->unit));
    json_string(json, "meaning", column->meaning);
    json_bool(json, "sparse", column->flags & (COLUMN_SPARSE | COLUMN_NONZERO));
    json_bool(json, "nonzero", column->flags & COLUMN_NONZERO);
    json_bool(json, "long", column->flags & (COLUMN_CUT_START | COLUMN_WRAP | COLUMN_CODE));
    json_bool(json, "alarm", column->flags & COLUMN_ALARM);
    json_bool(json, "code", column->flags & COLUMN_CODE);
    json_bool(json, "bar", column->flags & COLUMN_BAR);
    json_close(json, '}');
}

void page_columns_write(struct json *json, const char *key, const struct table *table) {
    struct column_list all = table_select(table, "all"), shown = table_select(table, table->in_page);
    json_open(json, key, '{');
    json_open(json, "all", '[');
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i]->unit != UNIT_MEMBERS)
            page_column_write(json, all.items[i]);
    json_close(json, ']');
    json_open(json, "shown", '[');
    for (size_t i = 0; i < shown.count; i++)
        json_string(json, NULL, shown.items[i]->key);
    json_close(json, ']');
    json_close(json, '}');
    free(all.items);
    free(shown.items);
}

void page_row_write(struct json *json, const struct table *table, const void *whole, const void *layout,
                    const void *row) {
    object_write(&(struct cell){.form = FORM_PAGE, .whole = whole, .layout = layout, .json = json}, NULL, table, row);
}
