/* A map between words that is read without a lock. An absent key has the value 0, and the key 0 is never stored. */
#pragma once

#include "shim/base/guest.h"
#include "shim/base/lock.h"

#include <stdbool.h>
#include <stddef.h>

struct map_table {
    size_t mask, count;
    struct map_entry {
        uint64_t key, value;
    } entries[];
};

struct map {
    struct map_table *table;
    struct lock lock;
};

static inline struct map_entry *map_place_of(struct map_table *table, uint64_t key) {
    for (size_t i = key * 0x9e3779b97f4a7c15 >> 40;; i++) {
        struct map_entry *entry = &table->entries[i & table->mask];
        uint64_t found = LOAD(entry->key);
        if (LIKELY(found == key) || found == 0)
            return entry;
    }
}

static inline uint64_t map_get(const struct map *map, uint64_t key) {
    struct map_table *table = LOAD(map->table);
    if (!table)
        return 0;
    struct map_entry *entry = map_place_of(table, key);
    uint64_t value = LOAD(entry->value);
    /* The key is read last, since the place may be taken meanwhile. */
    return LOAD(entry->key) == key ? value : 0;
}

/* Does nothing for a new key once the map has reached its size limit. */
void map_put(struct map *map, uint64_t key, uint64_t value);
/* For a caller that holds the map's lock. */
void map_put_locked(struct map *map, uint64_t key, uint64_t value);
/* For a map of what can be worked out again: at the limit it starts afresh. */
void map_remember(struct map *map, uint64_t key, uint64_t value);
void map_clear(struct map *map);
