/* The comparison of a job's ranks. */
#pragma once

#include "tools/model/ranks.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

/* One sentence that names the straggler, not escaped. There must be one. */
void straggler_add_text(struct text *text, const struct ranks *ranks);

/* Prints that sentence, if there is a straggler. */
void straggler_print(const struct terminal *terminal, const struct ranks *ranks);

/* Prints a heading and a table, if there are several ranks. */
void ranks_print(const struct terminal *terminal, const struct ranks *ranks, size_t rows);

void rank_write(struct json *json, const struct rank *rank);

/* The members `ranks` and `straggler`. */
void ranks_write(struct json *json, const struct ranks *ranks);
