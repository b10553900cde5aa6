/*
 * Picks out the keys that keep coming among very many that do not, in fixed space. Each key has one place. It scores a
 * point there when it comes, and loses half when another key does, so that a rare key cannot hold the place for long.
 * Threads may race, which only delays a choice.
 */
#pragma once

#include <stdint.h>

enum {
    FREQUENT_PLACES = 4096
};

struct frequent_key {
    uint64_t key;
    uint32_t score;
    uint32_t count; /* since it took the place */
};

struct frequent {
    struct frequent_key places[FREQUENT_PLACES];
};

/* Returns how often the key has come since it took its place, this time included. 0 if another holds it. */
__attribute__((no_sanitize("thread"))) static inline uint32_t frequent_add(struct frequent *frequent, uint64_t key) {
    struct frequent_key *place = &frequent->places[(key * 0x9e3779b97f4a7c15 >> 40) % FREQUENT_PLACES];
    if (place->key != key && (place->score /= 2))
        return 0;
    if (place->key != key)
        *place = (struct frequent_key){.key = key};
    place->score++;
    return ++place->count;
}
