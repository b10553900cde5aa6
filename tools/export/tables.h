/* A run as rows. Those of calls, allocations and ranges are delivered while the trace is read. */
#pragma once

#include "tools/export/rows.h"
#include "tools/model/busy.h"
#include "tools/trace/run.h"

/* `window` leaves out the calls, allocations and ranges that do not overlap it. */
void tables_export(const struct row_sink *sink, const struct run *run, struct interval window);
