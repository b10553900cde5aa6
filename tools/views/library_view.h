/* The libraries of a run. */
#pragma once

#include "tools/analysis/libraries.h"
#include "tools/render/listing.h"

/* Rows are struct library. */
extern const struct table library_table;

void library_write(struct json *json, const struct library *library);

/* The loaded ones, as a table. With `brief`, only those whose calls are traced, without their parts. */
void libraries_print_loaded(const struct terminal *terminal, const struct libraries *libraries, bool brief);

/* With `evidence`, also where the loader looked and what lies nearby. */
void library_print_failure(const struct terminal *terminal, const struct library *library, bool evidence);
