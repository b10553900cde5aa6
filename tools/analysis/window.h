/*
 * Which events of a process count when only a window of it is wanted. A call counts where it starts, with the calls
 * inside it and the device work that it caused, however late that ran. One that never returned counts from then on.
 */
#pragma once

#include "tools/base/map.h"
#include "tools/state/interval.h"
#include "tools/trace/event.h"
#include "tools/trace/process.h"

/* All zeros is an empty one. */
struct window_filter {
    struct map lanes;
};

bool window_admits_call(struct window window, const struct call *call);

/* Give it every event, in order. Those of NVTX ranges always count. */
bool window_admits(struct window_filter *filter, struct window window, const struct trace_event *event);
void window_filter_free(struct window_filter *filter);

/* The part of the process's life that lies in its window. */
struct interval window_interval(const struct process *process);

/* Makes the window the end of the trace, so that reading costs the same however long that is. A short one stays whole.
 */
void window_take_end(struct process *process, size_t blocks);

/* The sums of what the size cap dropped cannot be split, so they count only in a window that holds all of it. */
bool window_holds_dropped(const struct process *process);
bool window_cuts_dropped(const struct process *process);
