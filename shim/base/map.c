#include "shim/base/map.h"

#include "shim/base/pages.h"

enum {
    FIRST_CAPACITY = 128,
    LARGEST_CAPACITY = 1 << 19
};

static bool make_room(struct map *map) {
    struct map_table *old = map->table;
    if (old && 4 * old->count < 3 * old->mask)
        return true;
    size_t capacity = old ? 2 * (old->mask + 1) : FIRST_CAPACITY;
    struct map_table *table =
        capacity <= LARGEST_CAPACITY ? pages_map(sizeof *table + capacity * sizeof *table->entries) : NULL;
    if (!table)
        return false;
    table->mask = capacity - 1;
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->entries[i].value) {
            *map_place_of(table, old->entries[i].key) = old->entries[i];
            table->count++;
        }
    /* The old table stays mapped, since a reader may still be in it. */
    STORE(map->table, table);
    return true;
}

static bool put(struct map *map, uint64_t key, uint64_t value) {
    if (!(map->table && map_place_of(map->table, key)->key) && !make_room(map))
        return false;
    struct map_entry *entry = map_place_of(map->table, key);
    map->table->count += !entry->key;
    STORE(entry->key, key);
    STORE(entry->value, value);
    return true;
}

static void clear(struct map *map) {
    for (size_t i = 0; map->table && map->table->count && i <= map->table->mask; i++)
        if (map->table->entries[i].key) {
            STORE(map->table->entries[i].value, 0);
            STORE(map->table->entries[i].key, 0);
        }
    if (map->table)
        map->table->count = 0;
}

void map_put_locked(struct map *map, uint64_t key, uint64_t value) {
    if (key)
        put(map, key, value);
}

static void change(struct map *map, uint64_t key, uint64_t value, bool may_forget) {
    if (!key || map_get(map, key) == value)
        return;
    lock_take(&map->lock);
    if (!put(map, key, value) && may_forget) {
        clear(map);
        put(map, key, value);
    }
    lock_release(&map->lock);
}

void map_put(struct map *map, uint64_t key, uint64_t value) {
    change(map, key, value, false);
}

void map_remember(struct map *map, uint64_t key, uint64_t value) {
    change(map, key, value, true);
}

void map_clear(struct map *map) {
    lock_take(&map->lock);
    clear(map);
    lock_release(&map->lock);
}
