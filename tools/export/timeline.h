/* A run as a Perfetto timeline. */
#pragma once

#include "tools/analysis/busy.h"
#include "tools/export/perfetto.h"
#include "tools/trace/run.h"

/* Writes whatever overlaps the window, whole. `offset_ns` is added to each time, to place a later run after another. */
void timeline_export(struct perfetto *perfetto, const struct run *run, bool has_bookkeeping, int64_t offset_ns);
