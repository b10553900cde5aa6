#pragma once

#include <stdint.h>

static inline uint64_t hash_mix(uint64_t hash, uint64_t more) {
    unsigned __int128 product = (unsigned __int128)(hash ^ more ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
