/* Aligned columns, fitted to the terminal. Cells are escaped, so they may come from a trace. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/output/terminal.h"

enum column_flag {
    COLUMN_RIGHT = 1,
    COLUMN_CUT_END = 2,   /* may lose its end where the terminal is narrow */
    COLUMN_CUT_START = 4, /* may lose its start, as suits a path */
    COLUMN_OPTIONAL = 8,  /* may be left out, the last one first */
    COLUMN_WRAP = 16,     /* may go on in further lines */
};

/* A column whose cells are all empty is left out. */
struct column {
    const char *title;
    unsigned flags;
};

struct cell {
    char *text;
    enum style style;
};

struct table {
    const struct column *columns;
    size_t column_count;
    enum style style; /* of the cells that are added from now on */
    VECTOR(struct cell) cells;
};

#define TABLE(columns)                               \
    {                                                \
        (columns), COUNT_OF(columns), STYLE_PLAIN, { \
            0                                        \
        }                                            \
    }

/* Cells are added from left to right, row after row. */
void table_add(struct table *table, const char *text);
void table_format(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table, unless it has no rows, and frees its cells. */
void table_print(struct table *table, const struct terminal *terminal);
