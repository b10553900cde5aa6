/* The rows of a table as text for people. */
#pragma once

#include "tools/render/alike.h"
#include "tools/render/text_table.h"

/* How much of a table is wanted. */
struct excerpt {
    size_t rows;
    const char *columns; /* as --columns gives them, or NULL for the view's own choice */
};

struct listing {
    const struct table *table;
    struct excerpt excerpt;
    const void *layout;             /* for the columns' `show` */
    size_t count;                   /* of the rows that were added, shown or not */
    const struct column *sorted_by; /* stays however narrow the terminal is; may be NULL */
    struct column_list columns;
    struct text_table text;
    struct alike alike; /* of the rows, if a COLUMN_RANK is shown. With room for all, it keeps them apart */
};

/* `keys` are the view's choice of columns, or NULL for the table's. */
struct listing listing_begin(const struct table *table, struct excerpt excerpt, const char *keys);

/* Before the first row. It spares columns that the user asked for. */
void listing_leave_out(struct listing *listing, const char *keys);

void listing_add(struct listing *listing, const void *whole, const void *row);

/* Prints the heading, if given, the rows and how many more there are; or with no rows, nothing. Frees the listing. */
void listing_print(struct listing *listing, const struct terminal *terminal, const char *heading);

/* "… and 3 more", if there are. */
void print_rest(const struct terminal *terminal, size_t count, size_t shown);
