#include "tools/analysis/history.h"

#include <stdbool.h>
#include <string.h>

enum {
    NEARBY = 2
};

static void *item_at(const struct history *history, const struct history_lane *lane, size_t index) {
    return lane->items + index * history->item_size;
}

static void forget_oldest(struct history *history, struct history_lane *lane, size_t count) {
    for (size_t i = 0; history->forget && i < count; i++)
        history->forget(history->context, item_at(history, lane, i));
    lane->count -= count;
    history->count -= count;
    if (count)
        memmove(lane->items, item_at(history, lane, count), lane->count * history->item_size);
    if (lane->capacity > 4 * lane->count + 4)
        lane->items = reallocate(lane->items, (lane->capacity = 2 * lane->count + 1) * history->item_size);
}

void *history_add(struct history *history, uint32_t lane_number) {
    while (history->lanes.count <= lane_number)
        (void)VECTOR_PUSH(history->lanes);
    struct history_lane *lane = &history->lanes.items[lane_number];
    bool is_full = ++history->count > history->limit;
    for (size_t i = 0; is_full && i < history->lanes.count; i++)
        forget_oldest(history, &history->lanes.items[i], history->lanes.items[i].count / 2);
    if (lane->count == lane->capacity)
        lane->items = reallocate(lane->items, (lane->capacity = 2 * lane->count + 1) * history->item_size);
    return item_at(history, lane, lane->count++);
}

static uint64_t serial_at(const struct history *history, const struct history_lane *lane, size_t index) {
    return *(const uint64_t *)item_at(history, lane, index);
}

void *history_search(const struct history *history, struct history_lane *lane, uint64_t serial) {
    size_t low = 0, high = lane->count;
    if (lane->found + NEARBY < high && serial_at(history, lane, lane->found) <= serial &&
        serial < serial_at(history, lane, lane->found + NEARBY)) {
        low = lane->found;
        high = low + NEARBY;
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (serial_at(history, lane, middle) <= serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? item_at(history, lane, lane->found = low - 1) : NULL;
}

void history_forget_if_last(struct history *history, uint32_t lane_number, void *item) {
    struct history_lane *lane = &history->lanes.items[lane_number];
    if (item != item_at(history, lane, lane->count - 1))
        return;
    if (history->forget)
        history->forget(history->context, item);
    lane->count--;
    history->count--;
}

void history_free(struct history *history) {
    for (size_t i = 0; i < history->lanes.count; i++) {
        forget_oldest(history, &history->lanes.items[i], history->lanes.items[i].count);
        free(history->lanes.items[i].items);
    }
    free(history->lanes.items);
}
