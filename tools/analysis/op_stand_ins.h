/*
 * Lanes are dropped out of order, so the call that shows what a shape's hash means can come after calls and work that
 * have it. Until its process has been read, those count in a stand-in: an operation that is in no list.
 */
#pragma once

#include "tools/base/alloc.h"
#include "tools/base/map.h"

struct op;

/* They last as long as the run's operations, since others may point to them. All zeros is none. */
struct stand_ins {
    VECTOR(struct stand_in *) all;
    struct map by_key;
    size_t settled, processes;
};

/* `partial` is what is known of it, and what it joins if the hash stays unexplained. Without room, that itself. */
struct op *stand_ins_get(struct stand_ins *stand_ins, struct op *partial, uint64_t hash);

const struct op *stand_ins_find(const struct stand_ins *stand_ins, uint64_t key);

/* Adds the totals of each new one to the operation that it `stands_for`, which its hash then means. */
void stand_ins_settle(struct stand_ins *stand_ins, struct map *ops_by_hash);

void stand_ins_free(struct stand_ins *stand_ins);
