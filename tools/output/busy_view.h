/* How busy the devices were, and what the host did while they were not. */
#pragma once

#include "tools/model/analysis.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

/* "in cudaMalloc (call 17)" or "outside GPU calls". Not escaped. */
void idle_gap_add_text(struct text *text, const struct idle_gap *gap);

/* As members of a device's open object. */
void busy_write(struct json *json, const struct busy *busy);

/* A heading, each timed device and the source of the times; then the run's longest gaps. */
void busy_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows);
void idle_gaps_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows);
