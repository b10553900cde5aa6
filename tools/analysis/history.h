/* Something about each recent call of a process, to be found again by the lane and serial that an activity names. */
#pragma once

#include "tools/base/alloc.h"

#include <stdint.h>

/* An item starts with its call's serial, a uint64_t. Beyond `limit` items, the older half of each lane goes. */
struct history {
    size_t item_size, limit;
    void (*forget)(void *context, void *item); /* or NULL */
    void *context;
    VECTOR(struct history_lane) lanes; /* by number */
    size_t count;
};

/* In the order of the lane's serials. The rest of the item is zeroed. Items move when another is added. */
void *history_add(struct history *history, uint32_t lane, uint64_t serial);

/* The last item whose serial is not above this one, or NULL. */
void *history_find(const struct history *history, int64_t lane, uint64_t serial);

/* For an item that nothing will ask for again. */
void history_forget_if_last(struct history *history, uint32_t lane, void *item);

/* Forgets every item. */
void history_free(struct history *history);
