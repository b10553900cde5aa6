/* Finds a call by its id without reading the whole run. */
#pragma once

#include "tools/trace/run.h"

/* The last of the chosen processes whose ids start before this one, or NULL. It need not have that many calls. */
static inline struct process *run_process_of_call(const struct run *run, uint64_t id) {
    struct process *found = NULL;
    for (size_t i = 0; i < run->processes.count && process_find_id_base(run->processes.items[i]) < id; i++)
        found = run->processes.items[i];
    return found;
}
