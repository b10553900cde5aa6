/* Findings, for people and as JSON. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/diagnose/finding.h"
#include "tools/render/table.h"

/* Prints those of at least a severity in full, and only the titles of the others. A blank line follows. */
void findings_print(const struct terminal *terminal, const struct findings *findings, const struct run *run,
                    enum severity least);

/* "1 error and 2 notes.", or that there is nothing. */
void findings_add_totals(struct text *text, const struct findings *findings);

/* Not escaped: "python (pid 12, rank 3) and 7 more". Adds nothing where the run has just one process. */
void finding_add_processes(struct text *text, const struct finding *finding, const struct run *run);

/* Not escaped: the steps, one on each line. */
void finding_add_fix(struct text *text, const struct finding *finding);

/* Rows are struct finding. */
extern const struct table finding_table;
void finding_write(struct json *json, const char *key, const struct finding *finding);

/* A whole bug report, with home folders and host names masked. */
void findings_print_markdown(FILE *file, const struct findings *findings, const struct analysis *analysis);
