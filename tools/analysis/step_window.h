/* The steps of a part of a run. */
#pragma once

#include "tools/analysis/analysis.h"

/* All the steps of a process, with their numbers and times but not their figures. The process keeps them. */
const struct steps *steps_number(const struct run *run, struct process *process);

/* The steps that start in the process's window, with the numbers that they have in the whole run. */
struct steps steps_in_window(const struct run *run, struct process *process);

/* The median time of the last few, or -1. */
int64_t steps_recent_ns(const struct steps *steps);

/* The process that stands for a run's steps: the first with the most. NULL if none has any. */
const struct process_analysis *analysis_stepping_process(const struct analysis *analysis);
