/* The pass over one process, which hands each event to the trackers and the observers. */
#pragma once

#include "tools/analysis/analysis.h"

/* The process must be loaded. Fills in the tables of `analysis`, and calls all of the observers but `end_process`. */
struct pass *reading_run(struct analysis *analysis, struct process *process, const struct observer *observers,
                         size_t count);
void reading_free(struct pass *pass);
