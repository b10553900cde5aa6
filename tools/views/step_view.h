/* The steps of a process, as a table and as a plot. */
#pragma once

#include "tools/views/rank_blocks.h"

/* A row is a struct step, and its whole a struct process_analysis. */
extern const struct table step_table;

/* "40 steps of 12.3 ms: …", in one sentence that the caller frees. The process must have steps. */
char *steps_headline(const struct steps *steps);

/* Long runs of like steps are folded into one line each, unless the excerpt has room for all. */
extern const struct block_view step_blocks;
