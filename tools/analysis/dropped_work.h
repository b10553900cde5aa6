/* Adds the remainder of a process's table to its operations, kernels, lines and devices, once its events have been
 * read. */
#pragma once

#include "tools/analysis/kernel_tracker.h"
#include "tools/analysis/memory.h"

/* What is NULL is not wanted. */
struct work_takers {
    struct op_tracker *ops;
    struct kernel_tracker *kernels;
    struct memory *memory;
    struct devices *devices; /* for their work and their copies. It needs `memory` */
    struct lines *lines;
};

void dropped_add_work(const struct process *process, struct work_takers takers);

/* For a whole run, whose figures are in the header. */
void dropped_add_memory(struct memory *memory);
