/* Something about each recent call of a process, to be found again by the lane and serial that an activity names. */
#pragma once

#include "tools/base/alloc.h"

#include <stdint.h>

struct history_lane {
    char *items;
    size_t count;
    size_t capacity;
    size_t found; /* last. Activities come nearly in order */
};

/* An item starts with its call's serial, a uint64_t. Beyond `limit` items, the older half of each lane goes. */
struct history {
    size_t item_size, limit;
    void (*forget)(void *context, void *item); /* or NULL */
    void *context;
    VECTOR(struct history_lane) lanes; /* by number */
    size_t count;
};

/* In the order of the lane's serials. The caller sets the whole item. Items move when another is added. */
void *history_add(struct history *history, uint32_t lane);

void *history_search(const struct history *history, struct history_lane *lane, uint64_t serial);

/* The last item whose serial is not above this one, or NULL. */
static inline void *history_find(const struct history *history, int64_t lane_number, uint64_t serial) {
    struct history_lane *lane =
        (uint64_t)lane_number < history->lanes.count ? &history->lanes.items[lane_number] : NULL;
    if (!lane || !lane->count)
        return NULL;
    uint64_t *last = (uint64_t *)(lane->items + (lane->count - 1) * history->item_size);
    return *last <= serial ? last : history_search(history, lane, serial);
}

/* For an item that nothing will ask for again. */
void history_forget_if_last(struct history *history, uint32_t lane, void *item);

/* Forgets every item. */
void history_free(struct history *history);
