/* The comparison of a job's ranks. */
#pragma once

#include "tools/analysis/ranks.h"
#include "tools/render/listing.h"

/* Rows are struct rank, and the whole is their struct ranks. */
extern const struct table rank_table;

/* One sentence that names the straggler, not escaped. There must be one. */
void straggler_add_text(struct text *text, const struct ranks *ranks);

/* Prints that sentence, if there is a straggler. */
void straggler_print(const struct terminal *terminal, const struct ranks *ranks);

/* Prints a heading and a table, if there are several ranks. */
void ranks_print(const struct terminal *terminal, const struct ranks *ranks, struct excerpt excerpt);
