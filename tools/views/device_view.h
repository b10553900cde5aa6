/* Devices, the work that they got, and what the host did while they had none. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/render/listing.h"

/* The whole of a table whose rows are struct device. */
struct device_owner {
    const struct process_analysis *result;
    const struct ops *ops;
};

extern const struct table device_identity_table; /* a base for such tables */
extern const struct table device_table, stream_table, idle_gap_table;

/* Each prints a heading and a table, if it has rows. Where several processes have devices, unused ones are left out. */
void devices_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt);
void busy_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt);
void idle_gaps_print(const struct terminal *terminal, const struct analysis *analysis, struct excerpt excerpt);

/* Makes a cell the list of a device's gaps. */
void cell_idle_gaps(struct cell *cell, const struct process *process, const struct device *device);
