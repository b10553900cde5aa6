/* NVTX ranges, and their totals. */
#pragma once

#include "tools/analysis/range_totals.h"
#include "tools/render/table.h"

/* Rows are struct nvtx_range. */
extern const struct table range_table;

/* Prints a table and a blank line, and frees the totals. `counted` is the title of their counts. */
void range_totals_print(const struct terminal *terminal, struct range_totals totals, const char *counted,
                        const char *mark, size_t rows);
