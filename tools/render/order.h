/* Sorts the rows of a table by a column. Amounts go from the largest, all else from the smallest, and unknown last. */
#pragma once

#include "tools/render/table.h"

struct order {
    const struct table *table;
    const char *word; /* one of order_words */
};

/* "time|host|calls": the columns' words for --sort, then their keys. The caller frees it. */
char *order_words(const struct table *table);

/* The column that decides the order. */
const struct column *order_column(struct order order);

/* `rows` is an array of pointers. */
void order_sort(struct order order, const void *whole, void *rows, size_t count);
