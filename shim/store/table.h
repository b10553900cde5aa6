/* The rows in the mapped file, which the process keeps up to date as it goes and the size cap never drops. */
#pragma once

#include "common/format.h"
#include "shim/base/map.h"

/* How full the table may be, in sixteenths, for a row to be added. What matters most has the last of the room. */
enum table_claim {
    CLAIM_EXACT_KIND = 8,
    CLAIM_COARSE_KIND = 11,
    CLAIM_ALLOCATION = 12,
    CLAIM_LINE = 13,
    CLAIM_OBJECT = 14,
    CLAIM_COSTLY_KIND = 16,
    CLAIM_FUNCTION = 24,
};

/* What timing keeps in a row's `scratch`. */
enum {
    SCRATCH_OF_SOURCE,                   /* the state of the sampler, or of the windows */
    SCRATCH_LAST_TIMED,                  /* of a call */
    SCRATCH_PARENT = SCRATCH_LAST_TIMED, /* of a piece that has `runs` */
};

/* Rows by a key of the caller's. The map's lock is the table's. */
extern struct map table_rows;

static inline void *table_find(uint64_t key) {
    return (void *)map_get(&table_rows, key);
}

/* In bytes. */
uint64_t table_capacity(void);
bool table_has_room(enum table_claim claim);
/*
 * Copies a row, whose header gives its sort and size, and numbers it. Returns the row that has the key by then, or NULL
 * without room. The key may be 0. A row's memory turns to zeros if the file is lost.
 */
void *table_add(uint64_t key, const struct row_header *row, enum table_claim claim);

/* Walks the rows: for (struct table_walk walk = {0}; (row = table_next(&walk));). It needs no lock. */
struct table_walk {
    uint32_t slot, offset;
};
struct row_header *table_next(struct table_walk *walk);

void table_note_bound(enum bound bound);
void table_after_fork(void);
