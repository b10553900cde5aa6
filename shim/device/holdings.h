/* The allocations and mappings that a process holds, by address or handle. It needs a lock around it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each has its own way to let other devices in. */
enum holding_sort {
    HOLDING_PLAIN,
    HOLDING_MANAGED,
    HOLDING_POOLED, /* stream-ordered */
    HOLDING_MAPPING,
    HOLDING_SORTS
};

struct holding {
    uint64_t key; /* never 0 */
    uint64_t bytes;
    uint64_t mapped;     /* for a mapping, the key of the memory behind it */
    uint32_t references; /* a handle's, and its mappings */
    uint32_t pool;

    /* Of the call that made it. The id is 0 if that was not recorded. */
    uint64_t call_id, ticks;
    uint32_t site;
    uint16_t function_plus_one;
    uint8_t sort;
    struct allocation_row *row; /* NULL if the table had no room */
};

/* A pointer holds until the next addition or removal. */
struct holding *holdings_find(uint64_t key);
bool holdings_add(struct holding holding);
void holdings_remove(struct holding *holding);

/* Removes those for which `take` returns true. */
void holdings_take_all(bool (*take)(const struct holding *holding, void *context), void *context);

void holdings_after_fork(void);
