#include "tools/base/map.h"

#include "common/block.h"
#include "tools/base/alloc.h"

#include <sys/auxv.h>

enum {
    SMALL_CAPACITY = 2048
};

/* Differs from run to run, so that a crafted trace cannot make all its keys collide. */
static uint64_t random_multiplier(void) {
    static uint64_t multiplier;
    if (!multiplier)
        multiplier = checksum((const void *)getauxval(AT_RANDOM), 16) | 1; // NOLINT(performance-no-int-to-ptr)
    return multiplier;
}

static struct map_entry *find(const struct map *map, uint64_t key) {
    size_t i = map_home(map, key);
    while (map->entries[i].value && map->entries[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->entries[i];
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = allocate(map->capacity * sizeof *map->entries);
    map->multiplier = random_multiplier();
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

void *map_put(struct map *map, uint64_t key, void *value) {
    /* The small ones are asked for every call, and a second probe costs more than their room. */
    if ((map->capacity < SMALL_CAPACITY ? 8 : 2) * map->count >= map->capacity)
        grow(map);
    struct map_entry *entry = find(map, key);
    void *old = entry->value;
    map->count += !old;
    *entry = (struct map_entry){key, value};
    return old;
}

void *map_remove(struct map *map, uint64_t key) {
    if (!map->count)
        return NULL;
    size_t mask = map->capacity - 1, hole = (size_t)(find(map, key) - map->entries);
    void *old = map->entries[hole].value;
    if (!old)
        return NULL;
    /* Later entries move up into the hole, so that no search stops short of them. */
    for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
        if (((i - map_home(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
            map->entries[hole] = map->entries[i];
            hole = i;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return old;
}

void map_free(struct map *map, void (*release)(void *)) {
    for (size_t i = 0; release && i < map->capacity; i++)
        if (map->entries[i].value)
            release(map->entries[i].value);
    free(map->entries);
    *map = (struct map){0};
}

uint64_t map_key(struct span text) {
    return checksum(text.length ? text.text : "", text.length);
}
