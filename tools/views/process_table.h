/* The processes of a run, and the columns with which other tables name one. */
#pragma once

#include "tools/render/table.h"
#include "tools/trace/process.h"

/* A base for tables whose rows begin with a pointer to a process that has been loaded. */
extern const struct table process_identity_table;

/* Rows are struct process_analysis. */
extern const struct table process_table;

/* For a table whose whole is a process. */
cell_getter get_whole_pid, get_whole_rank;

/* Blank where the rank says it better. */
void cell_show_pid(struct cell *cell, const struct process *process);

bool process_ended_badly(const struct process *process);

extern const struct table exception_table; /* rows are struct uncaught */
