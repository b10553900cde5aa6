/* Aligned columns, fitted to the terminal. Cells are escaped, so they may come from a trace. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/render/table.h"
#include "tools/render/terminal.h"

/* A column whose cells are all empty is left out. */
struct text_column {
    const char *title;
    unsigned flags; /* of enum column_flag */
};

struct text_cell {
    char *text;
    enum style style;
};

struct text_table {
    const struct text_column *columns;
    size_t column_count;
    enum style style; /* of the cells that are added from now on */
    VECTOR(struct text_cell) cells;
};

#define TEXT_TABLE(columns)                          \
    {                                                \
        (columns), COUNT_OF(columns), STYLE_PLAIN, { \
            0                                        \
        }                                            \
    }

/* Cells are added from left to right, row after row. */
void text_table_add(struct text_table *table, const char *text);
void text_table_format(struct text_table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table, unless it has no rows, and frees its cells. */
void text_table_print(struct text_table *table, const struct terminal *terminal);
void text_table_clear(struct text_table *table); /* only frees them */
