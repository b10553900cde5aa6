#include "shim/device/pinned.h"

#include "shim/base/guest.h"

enum {
    MOST_RANGES = 8192
};

/* In the order of their starts. */
static struct range {
    uint64_t start, size;
} ranges[MOST_RANGES];
static unsigned count;
static bool has_overflowed;

static unsigned count_starting_by(uint64_t address) {
    unsigned low = 0;
    for (unsigned high = LOAD(count); low < high;) {
        unsigned middle = (low + high) / 2;
        if (LOAD(ranges[middle].start) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool pinned_has(uint64_t address) {
    unsigned before = count_starting_by(address);
    return before && address - LOAD(ranges[before - 1].start) < LOAD(ranges[before - 1].size);
}

bool pinned_is_complete(void) {
    return !LOAD(has_overflowed);
}

static void put(unsigned place, struct range range) {
    STORE(ranges[place].start, range.start);
    STORE(ranges[place].size, range.size);
}

void pinned_add(uint64_t start, uint64_t size) {
    if (count == MOST_RANGES) {
        STORE(has_overflowed, true);
        return;
    }
    unsigned place = count;
    for (; place && ranges[place - 1].start > start; place--)
        put(place, ranges[place - 1]);
    put(place, (struct range){start, size});
    STORE(count, count + 1);
}

void pinned_remove(uint64_t start) {
    unsigned place = count_starting_by(start);
    if (!place || ranges[place - 1].start != start)
        return;
    for (; place < count; place++)
        put(place - 1, ranges[place]);
    STORE(count, count - 1);
}

void pinned_after_fork(void) {
    count = 0;
    has_overflowed = false;
}
