#include "tools/analysis/history.h"

#include "tools/base/alloc.h"

struct history_lane {
    char *items;
    size_t count;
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
}

void *history_add(struct history *history, uint32_t lane_number, uint64_t serial) {
    struct history_lane *lane = map_get(&history->lanes, lane_number);
    if (!lane)
        map_put(&history->lanes, lane_number, lane = allocate(sizeof *lane));
    bool is_full = ++history->count > history->limit;
    for (size_t i = 0; is_full && i < history->lanes.capacity; i++) {
        struct history_lane *each = history->lanes.entries[i].value;
        if (each)
            forget_oldest(history, each, each->count / 2);
    }
    lane->items = vector_grow(lane->items, lane->count, history->item_size);
    return memcpy(item_at(history, lane, lane->count++), &serial, sizeof serial);
}

static uint64_t serial_at(const struct history *history, const struct history_lane *lane, size_t index) {
    return *(const uint64_t *)item_at(history, lane, index);
}

void *history_find(const struct history *history, int64_t lane_number, uint64_t serial) {
    const struct history_lane *lane = map_get(&history->lanes, (uint64_t)lane_number);
    size_t low = 0, high = lane ? lane->count : 0;
    if (high && serial_at(history, lane, high - 1) <= serial)
        low = high;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (serial_at(history, lane, middle) <= serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? item_at(history, lane, low - 1) : NULL;
}

void history_free(struct history *history) {
    for (size_t i = 0; i < history->lanes.capacity; i++) {
        struct history_lane *lane = history->lanes.entries[i].value;
        if (lane) {
            forget_oldest(history, lane, lane->count);
            free(lane->items);
        }
    }
    map_free(&history->lanes, free);
}
