/* What a process's ending means for its run. The process must have been loaded, but its relatives need not. */
#pragma once

#include "tools/trace/run.h"

/* How much an ending says about the run, least first. */
enum fate {
    FATE_REPLACED,  /* by exec */
    FATE_DISMISSED, /* a worker that its parent or launcher ended */
    FATE_ORDINARY,  /* it ended well, its parent did in spite of it, or nobody knows how */
    FATE_VANISHED,  /* a rank that recorded no ending */
    FATE_RUNNING,
    FATE_FAILED, /* with a status other than 0 */
    FATE_KILLED,
    FATE_CRASHED,
};

enum fate process_fate(const struct process *process);

/* Whether a traced ancestor lived longer, and exited with status 0. */
bool process_was_survived(const struct process *process);

/* Above 0 if the first says more about the run. Of ranks that failed alike, that is the earliest. */
int fates_compare(const struct process *a, const struct process *b);
