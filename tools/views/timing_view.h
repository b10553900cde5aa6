/* Where device times come from, or why there are none. */
#pragma once

#include "tools/analysis/timing.h"
#include "tools/render/table.h"

/* Of an enum activity_source. */
cell_getter get_source;

/* Calls `take` with each sentence about the source of the times, or about why there are none. Not escaped. */
void timing_sentences(const struct timing *timing, void (*take)(void *context, const char *sentence), void *context);
void timing_print(const struct terminal *terminal, const struct timing *timing);
void timing_write(struct json *json, const char *key, const struct timing *timing);

/* With a mark if it is an estimate. */
void cell_show_device_time(struct cell *cell, int64_t ns, enum activity_source source);
