/* A map between words that is read without a lock. An absent key has the value 0, and the key 0 is never stored. */
#pragma once

#include "shim/base/lock.h"

#include <stdint.h>

struct map {
    struct map_table *table;
    struct lock lock;
};

uint64_t map_get(const struct map *map, uint64_t key);

/* Does nothing for a new key once the map has reached its size limit. */
void map_put(struct map *map, uint64_t key, uint64_t value);

/* Sets every value to 0. */
void map_clear(struct map *map);
