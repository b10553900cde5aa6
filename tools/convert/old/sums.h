/*
 * Turns what the size cap summed into rows.
 *
 * The old cap kept two accounts: each function's totals, and in format 2 the work by site and shape, which has a part
 * of the same calls again. Today a call is in one row. So with 100 dropped calls of cudaMemcpy, of which the work has
 * 60 at one site and 39 at another, those get a row each, and a bare row has the last one. A call that has an event
 * counts by that, and is taken out of both accounts.
 */
#pragma once

#include "tools/convert/old/shapes.h"

struct old_sums {
    const struct snapshot *snapshot;
    struct rows *rows;
    const struct map *shapes;
    struct function_rest *rests; /* by function->index */
    uint32_t search_row;
    struct map counted_by_events; /* by the key of a row of work */
};

void old_sums_init(struct old_sums *sums, const struct snapshot *snapshot, struct rows *rows, const struct map *shapes);

/* Takes every step of a walk, once a call has its kind. */
void old_sums_follow(struct old_sums *sums, const struct walk_step *step);

/* The row of the dropped calls that are like those of this work. NULL if there is no room, or no function. */
struct kind_row *old_sums_row(struct old_sums *sums, const struct dropped_work *work, int64_t time_ns);

/* Writes the rows, and frees the rest. */
void old_sums_finish(struct old_sums *sums);
