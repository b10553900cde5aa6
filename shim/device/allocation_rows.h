/* Keeps what the process holds in the trace's table, where the size cap does not reach. It needs a lock around it. */
#pragma once

#include "shim/device/holdings.h"
#include "shim/record/lane.h"

void allocation_row_begin(struct holding *holding);

/* The lane, if there is one, is told what the row had. */
void allocation_row_end(const struct holding *holding, struct lane *lane);

void allocation_rows_after_fork(void);
