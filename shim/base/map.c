#include "shim/base/map.h"

#include "shim/base/guest.h"
#include "shim/base/pages.h"

enum {
    FIRST_CAPACITY = 128,
    LARGEST_CAPACITY = 1 << 18
};

struct map_table {
    size_t capacity, count;
    struct map_entry {
        uint64_t key, value;
    } entries[];
};

static size_t table_size(size_t capacity) {
    return sizeof(struct map_table) + capacity * sizeof(struct map_entry);
}

static struct map_entry *place_of(struct map_table *table, uint64_t key) {
    for (size_t i = key * 0x9e3779b97f4a7c15 >> 40;; i++) {
        struct map_entry *entry = &table->entries[i & (table->capacity - 1)];
        uint64_t found = LOAD(entry->key);
        if (found == key || found == 0)
            return entry;
    }
}

uint64_t map_get(const struct map *map, uint64_t key) {
    struct map_table *table = LOAD(map->table);
    if (!table)
        return 0;
    struct map_entry *entry = place_of(table, key);
    return key && LOAD(entry->key) == key ? LOAD(entry->value) : 0;
}

static bool make_room(struct map *map) {
    struct map_table *old = map->table;
    if (old && 4 * old->count < 3 * old->capacity)
        return true;
    size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
    struct map_table *table = capacity <= LARGEST_CAPACITY ? pages_map(table_size(capacity)) : NULL;
    if (!table)
        return false;
    table->capacity = capacity;

    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->entries[i].value) {
            *place_of(table, old->entries[i].key) = old->entries[i];
            table->count++;
        }
    /* The old table stays mapped, since a reader may still be in it. */
    STORE(map->table, table);
    return true;
}

void map_put(struct map *map, uint64_t key, uint64_t value) {
    if (!key || map_get(map, key) == value)
        return;
    lock_take(&map->lock);
    if ((map->table && place_of(map->table, key)->key) || make_room(map)) {
        struct map_entry *entry = place_of(map->table, key);
        map->table->count += !entry->key;
        STORE(entry->value, value);
        STORE(entry->key, key);
    }
    lock_release(&map->lock);
}

void map_clear(struct map *map) {
    lock_take(&map->lock);
    for (size_t i = 0; map->table && i < map->table->capacity; i++)
        if (map->table->entries[i].value)
            STORE(map->table->entries[i].value, 0);
    lock_release(&map->lock);
}
