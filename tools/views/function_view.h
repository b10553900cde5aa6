/* The totals of each function, and of each status with which it failed. */
#pragma once

#include "tools/render/table.h"

/* Rows are struct function_total, and the whole is the run's struct call_counts. */
extern const struct table function_table;

/* Rows are struct failure_total, and the whole is their struct function_total. */
extern const struct table failure_table;
