/* Adds the sums that stand in for what the size cap dropped, once the rest of a process has been read. */
#pragma once

#include "tools/analysis/devices.h"
#include "tools/analysis/kernel_tracker.h"
#include "tools/state/interval.h"

/* These take a process of any format, capped or not. `kernels` may be NULL. */
void dropped_add_work(struct op_tracker *ops, struct kernel_tracker *kernels, struct lines *lines);
void dropped_add_memory(struct devices *devices, const struct process *process);

/* The time that a point of one of the process's series covers. */
struct interval series_interval(const struct process *process, const struct series *series, size_t point);

/* Its value, with ticks turned into nanoseconds. */
int64_t series_value(const struct process *process, const struct series *series, size_t point);

/* Whether the call's time is the host's waiting for a device. The series counts the same. */
static inline bool function_waits(const struct function *function) {
    return function->traits & (TRAIT_WAIT | TRAIT_COPY);
}
