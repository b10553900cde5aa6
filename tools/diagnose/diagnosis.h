/*
 * Finds what went wrong in a run, during the pass that analyses it:
 *
 *     struct diagnosis *diagnosis = diagnosis_new();
 *     struct observer observers[] = {diagnosis_observer(diagnosis), ...};
 *     analysis_read(&analysis, run, ANALYSE_ALL, observers, COUNT_OF(observers));
 *     struct findings findings = diagnosis_finish(diagnosis, &analysis);
 *
 * Findings are valid as long as the run is.
 */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/diagnose/finding.h"

struct diagnosis *diagnosis_new(void);
struct observer diagnosis_observer(struct diagnosis *diagnosis);

/* Frees the diagnosis. */
struct findings diagnosis_finish(struct diagnosis *diagnosis, const struct analysis *analysis);

/* All of the above, for a pass with no other observer. */
struct findings diagnose_run(struct analysis *analysis, const struct run *run);
