/* Sites and stacks in tables, and the table of lines. */
#pragma once

#include "tools/analysis/lines.h"
#include "tools/render/table.h"

extern const struct table site_table, site_total_table;

/* A nested value, or in text its label. These accept NULL. */
void cell_site(struct cell *cell, const struct site *site);
void cell_stack(struct cell *cell, const struct stack *stack);

/* Getters of a member that is a `const struct stack *`, and of a `struct site_totals`. */
cell_getter get_site_of_stack, get_site_totals;
