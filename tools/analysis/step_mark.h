/* The place that --step-at names: a line, as in "train.py:41", or an NVTX range. */
#pragma once

#include "tools/symbols/sites.h"
#include "tools/trace/event.h"

/* The outermost frame of the stack that is on that line, or NULL. */
const struct stack *mark_find_line(const char *mark, const struct stack *stack);

/* Whether the event opens that range, or is an NVTX mark of that name. "step" also names "step 7" and "step#7". */
bool mark_names_event(const char *mark, const struct trace_event *event);

/* Whether the line is in the file that the mark names, whatever its number. */
bool mark_names_file(const char *mark, const struct site *line);

/* How much of a range's name is left without a number at its end. */
size_t range_name_stem(struct span name);
