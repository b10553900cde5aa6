/*
 * What the hashes of shapes mean. Format 2 summed dropped operations by a hash of their sizes, and carried the first
 * call of each. Lanes were dropped out of order, so the call that shows a hash best can come anywhere in the trace.
 */
#pragma once

#include "tools/convert/old/descriptors.h"
#include "tools/convert/writer/rows.h"

struct shape {
    struct statement statement;
    uint64_t first_id;
    unsigned flaws; /* of the call that is stated */

    /* Format 2's reader went by the first whole call until it came to a better one, and its answers stand. */
    struct statement early;
    struct interval early_when;
};

/* Reads the whole trace. The map is by hash and function. */
struct map shapes_learn(struct snapshot *snapshot, struct doubts *doubts, struct rows *rows);
void shapes_free(struct map *shapes);

/* NULL if no call shows it. */
const struct shape *shapes_find(const struct map *shapes, uint64_t function, uint64_t shape);

static inline const struct statement *shape_at(const struct shape *shape, int64_t time_ns) {
    bool is_early =
        shape->early.bytes.size && time_ns >= shape->early_when.start_ns && time_ns < shape->early_when.end_ns;
    return is_early ? &shape->early : &shape->statement;
}

/* 0 for a call whose descriptors can be believed. 1 if they are all there, but may mislead. More if some are missing.
 */
unsigned shape_flaws(const struct snapshot *snapshot, const struct walk_step *step,
                     const struct described_call *described);
