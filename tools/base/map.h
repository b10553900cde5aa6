/* A hash table from 64-bit keys to pointers that are not NULL. All zeros is an empty one. */
#pragma once

#include "common/span.h"

struct map_entry {
    uint64_t key;
    void *value;
};

struct map {
    struct map_entry *entries; /* `capacity` of them; a free one has no value */
    size_t count, capacity;
    uint64_t multiplier;
};

static inline size_t map_home(const struct map *map, uint64_t key) {
    return (size_t)(((key ^ key >> 32) * map->multiplier) >> 32) & (map->capacity - 1);
}

static inline void *map_get(const struct map *map, uint64_t key) {
    if (!map->count)
        return NULL;
    size_t i = map_home(map, key);
    while (map->entries[i].value && map->entries[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return map->entries[i].value;
}

/* Both return the value that the key had, or NULL. */
void *map_put(struct map *map, uint64_t key, void *value);
void *map_remove(struct map *map, uint64_t key);

/* Calls `release` on each value, unless it is NULL. */
void map_free(struct map *map, void (*release)(void *));

/* A key that stands for a text. */
uint64_t map_key(struct span text);
