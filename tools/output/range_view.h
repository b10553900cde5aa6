/* The totals of NVTX ranges. */
#pragma once

#include "tools/model/range_totals.h"
#include "tools/output/terminal.h"

/* Prints a table and a blank line, and frees the totals. `counted` is the title of their counts. */
void range_totals_print(const struct terminal *terminal, struct range_totals totals, const char *counted, size_t rows);
