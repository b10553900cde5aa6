#pragma once

#include <stdint.h>

/* The first is spread out, or pairs of small numbers would collide, such as 1 and 2 with 0 and 3. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t more) {
    uint64_t both = hash * 0xd6e8feb86659fd93 ^ more;
    unsigned __int128 product = (unsigned __int128)(both ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
