/* Runs as rows. Those of calls, allocations and ranges are delivered while a trace is read. */
#pragma once

#include "tools/render/sheet.h"
#include "tools/trace/find.h"

#define EXPORTED_NAMES                                                                                             \
    "calls|functions|ops|kernels|launches|steps|lines|layers|memory|allocations|ranges|libraries|ranks|processes|" \
    "time|findings|caveats"

extern const struct table caveat_table;

/* The columns that an export puts before a table's own, or NULL if the table is not exported. */
const struct table *table_origin(const struct table *table);

/* `only` is one of EXPORTED_NAMES, or NULL for them all. */
void tables_export(const struct sheet_sink *sink, const struct runs *runs, const char *only);
