/* The overview of a run. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/render/listing.h"

/* The one whose ending matters most, and among equals the busiest. */
const struct process *summary_main_process(const struct analysis *analysis);

/* How the run ended, and its totals. */
void summary_print_headline(const struct terminal *terminal, const struct analysis *analysis);

/* What `gputrace run` prints: the headline, failures and the costliest few calls. */
void summary_print_brief(const struct terminal *terminal, const struct analysis *analysis);

/* The excerpt is of each table, so its columns are "all" or NULL. */
void summary_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt);

void summary_write(struct json *json, const char *key, const struct analysis *analysis);
