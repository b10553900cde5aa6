#include "shim/device/sides.h"

#include "shim/base/guest.h"
#include "shim/store/file.h"

enum {
    MOST_RANGES = 8192
};

struct range {
    uint64_t start, size;
};

static struct ranges {
    unsigned count;
    struct range items[MOST_RANGES]; /* in the order of their starts */
} pinned, on_device;
static bool has_overflowed;

static struct ranges *ranges_of(enum copy_side side) {
    return side == SIDE_PINNED ? &pinned : &on_device;
}

static unsigned count_starting_by(const struct ranges *ranges, uint64_t address) {
    unsigned low = 0;
    for (unsigned high = LOAD(ranges->count); low < high;) {
        unsigned middle = (low + high) / 2;
        if (LOAD(ranges->items[middle].start) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool covers(const struct ranges *ranges, uint64_t address) {
    unsigned before = count_starting_by(ranges, address);
    return before && address - LOAD(ranges->items[before - 1].start) < LOAD(ranges->items[before - 1].size);
}

enum copy_side side_of_address(uint64_t address) {
    if (covers(&pinned, address))
        return SIDE_PINNED;
    if (covers(&on_device, address))
        return SIDE_DEVICE;
    return address && !LOAD(has_overflowed) && !trace_header->untracked_memory ? SIDE_PAGEABLE : SIDE_UNKNOWN;
}

uint64_t sides_start_of(uint64_t address) {
    const struct ranges *ranges = covers(&pinned, address) ? &pinned : &on_device;
    return covers(ranges, address) ? ranges->items[count_starting_by(ranges, address) - 1].start : 0;
}

static void put(struct range *place, struct range range) {
    STORE(place->start, range.start);
    STORE(place->size, range.size);
}

void sides_add(enum copy_side side, uint64_t start, uint64_t size) {
    struct ranges *ranges = ranges_of(side);
    if (ranges->count == MOST_RANGES) {
        STORE(has_overflowed, true);
        return;
    }
    struct range *place = ranges->items + ranges->count;
    for (; place > ranges->items && place[-1].start > start; place--)
        put(place, place[-1]);
    put(place, (struct range){start, size});
    STORE(ranges->count, ranges->count + 1);
}

void sides_remove(enum copy_side side, uint64_t start) {
    struct ranges *ranges = ranges_of(side);
    unsigned place = count_starting_by(ranges, start);
    if (!place || ranges->items[place - 1].start != start)
        return;
    for (; place < ranges->count; place++)
        put(&ranges->items[place - 1], ranges->items[place]);
    STORE(ranges->count, ranges->count - 1);
}

void sides_after_fork(void) {
    pinned.count = on_device.count = 0;
    has_overflowed = false;
}
