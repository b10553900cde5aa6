/* The overview of a run. */
#pragma once

#include "tools/model/analysis.h"
#include "tools/output/json.h"
#include "tools/output/terminal.h"

bool process_ended_badly(const struct process *process);

/* The one whose ending matters most, and among equals the busiest. */
const struct process *summary_main_process(const struct analysis *analysis);

/* How the run ended, and its totals. */
void summary_print_headline(const struct terminal *terminal, const struct analysis *analysis);

/* What `gputrace run` prints: the headline, failures and the costliest few calls. */
void summary_print_brief(const struct terminal *terminal, const struct analysis *analysis);

/* `rows` limits each table. */
void summary_print(const struct terminal *terminal, const struct analysis *analysis, size_t rows);

void summary_write(struct json *json, const char *key, const struct analysis *analysis);
