/* One table as CSV (RFC 4180, with line feeds). NULL is an empty cell. */
#pragma once

#include "tools/render/sheet.h"

#include <stdio.h>

struct csv {
    FILE *file;
    struct text line;
};

struct sheet_sink csv_begin(struct csv *csv, FILE *file);
void csv_finish(struct csv *csv);
