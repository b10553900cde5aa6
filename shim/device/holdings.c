#include "shim/device/holdings.h"

#include "shim/base/hash.h"
#include "shim/base/pages.h"

enum {
    FIRST_CAPACITY = 256,
    LARGEST_CAPACITY = 1 << 22
};

static struct holding *table;
static size_t capacity, count;

static size_t home_of(uint64_t key) {
    return hash_mix(0, key) & (capacity - 1);
}

static struct holding *place_of(uint64_t key) {
    size_t i = home_of(key);
    while (table[i].key && table[i].key != key)
        i = (i + 1) & (capacity - 1);
    return &table[i];
}

struct holding *holdings_find(uint64_t key) {
    return table && place_of(key)->key ? place_of(key) : NULL;
}

static bool grow(void) {
    struct holding *old = table;
    size_t old_capacity = capacity, wanted = capacity ? 2 * capacity : FIRST_CAPACITY;
    struct holding *larger = wanted <= LARGEST_CAPACITY ? pages_map(wanted * sizeof *table) : NULL;
    if (!larger)
        return false;
    table = larger;
    capacity = wanted;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key)
            *place_of(old[i].key) = old[i];
    pages_unmap(old, old_capacity * sizeof *old);
    return true;
}

bool holdings_add(struct holding holding) {
    if (2 * count >= capacity && !grow())
        return false;
    count += !place_of(holding.key)->key;
    *place_of(holding.key) = holding;
    return true;
}

/* Later entries move up, so that no search stops short of them. */
void holdings_remove(struct holding *holding) {
    size_t mask = capacity - 1, hole = (size_t)(holding - table);
    for (size_t i = (hole + 1) & mask; table[i].key; i = (i + 1) & mask)
        if (((i - home_of(table[i].key)) & mask) >= ((i - hole) & mask)) {
            table[hole] = table[i];
            hole = i;
        }
    table[hole].key = 0;
    count--;
}

void holdings_take_all(bool (*take)(const struct holding *holding, void *context), void *context) {
    for (size_t i = 0; i < capacity; i++)
        while (table[i].key && take(&table[i], context))
            holdings_remove(&table[i]);
}

/* The table is left mapped: another thread may have been replacing it at the fork. */
void holdings_after_fork(void) {
    table = NULL;
    capacity = count = 0;
}
