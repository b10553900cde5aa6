/* The events of all processes of a run in one order of time. Unlike analysis.h, it holds them all in memory at once. */
#pragma once

#include "tools/state/model.h"
#include "tools/trace/run.h"

struct merge;

struct merge *merge_open(const struct process_list *processes);

/* NULL at the end. Sets `model` to that of the event's process. */
const struct trace_event *merge_next(struct merge *merge, const struct model **model);

/* The NVTX range of the call that has just begun, or NULL. */
const char *merge_range_name(struct merge *merge, const struct call *call);
void merge_close(struct merge *merge);
