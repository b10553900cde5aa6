/* Rows as JSON objects, for --json and for the report. */
#pragma once

#include "tools/render/table.h"

void row_write(struct json *json, const char *key, const struct table *table, const void *whole, const void *row);

/* One line of JSON Lines, on standard output. */
void row_print_json(const struct table *table, const void *whole, const void *row);

/* A list of rows that lie `size` bytes apart. */
void rows_write(struct json *json, const char *key, const struct table *table, const void *whole, const void *rows,
                size_t count, size_t size);

/* Makes a cell the list of the rows in a VECTOR of structs. */
#define CELL_ROWS(cell, table, whole, vector) \
    rows_write(cell_nested(cell), NULL, table, whole, (vector).items, (vector).count, sizeof *(vector).items)

/* What the report's script needs to draw a table: a description of its columns, and each row. */
void page_columns_write(struct json *json, const char *key, const struct table *table);
void page_row_write(struct json *json, const struct table *table, const void *whole, const void *layout,
                    const void *row);
