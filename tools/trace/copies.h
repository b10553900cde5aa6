/* Two files can be the trace of one process: a backup, a snapshot, or a packed one beside its original. */
#pragma once

#include "tools/trace/run.h"

/* Keeps the most complete file of each process, and closes the others. */
void processes_drop_copies(struct process_list *processes);
