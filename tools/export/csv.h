/* One table as CSV (RFC 4180, with line feeds). NULL is an empty cell. */
#pragma once

#include "tools/export/rows.h"

#include <stdio.h>

struct csv {
    FILE *file;
    struct text line;
};

/* Writes the names of the columns. */
struct row_sink csv_begin(struct csv *csv, FILE *file, enum table_id table);
void csv_finish(struct csv *csv);
