/* Numbers of 1 to 9 bytes. The lowest set bit of the first byte gives the length, so coding needs no loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Writers and readers touch up to this many bytes past a number, so buffers need that much slack. */
enum {
    VARINT_MAX = 9
};

static inline unsigned varint_length(uint64_t value) {
    return ((63 - (unsigned)__builtin_clzll(value | 1)) * 37 >> 8) + 1;
}

/* A number may take more bytes than it needs, up to 8. */
static inline uint8_t *varint_put_in(uint8_t *at, uint64_t value, unsigned length) {
    uint64_t coded = (2 * value + 1) << (length - 1);
    memcpy(at, &coded, 8);
    return at + length;
}

static inline uint8_t *varint_put(uint8_t *at, uint64_t value) {
    if (__builtin_expect(value >> 56 != 0, 0)) {
        *at = 0;
        memcpy(at + 1, &value, 8);
        return at + 9;
    }
    return varint_put_in(at, value, varint_length(value));
}

/* Their number plus 1 and then the bytes, or 0 if they are NULL. */
static inline uint8_t *varint_put_bytes(uint8_t *at, const void *bytes, size_t size) {
    at = varint_put(at, bytes ? size + 1 : 0);
    return bytes ? (uint8_t *)memcpy(at, bytes, size) + size : at;
}

static inline const uint8_t *varint_get(const uint8_t *at, uint64_t *value) {
    if (__builtin_expect(*at == 0, 0)) {
        memcpy(value, at + 1, 8);
        return at + 9;
    }
    uint64_t coded;
    memcpy(&coded, at, 8);
    unsigned length = (unsigned)__builtin_ctzll(coded) + 1;
    *value = coded << (64 - 8 * length) >> (64 - 7 * length);
    return at + length;
}

/* The mirror image, for a stream that grows towards lower addresses. The value must be under 2^56. */
static inline uint8_t *varint_put_downward(uint8_t *above, uint64_t value) {
    unsigned length = varint_length(value);
    uint64_t coded = __builtin_bswap64((2 * value + 1) << (length - 1));
    memcpy(above - 8, &coded, 8);
    return above - length;
}

static inline const uint8_t *varint_get_downward(const uint8_t *above, uint64_t *value) {
    uint64_t coded;
    memcpy(&coded, above - 8, 8);
    coded = __builtin_bswap64(coded);
    unsigned length = (unsigned)__builtin_ctzll(coded | 0x80) + 1;
    *value = coded << (64 - 8 * length) >> (64 - 7 * length);
    return above - length;
}

/* Reads one number of a payload. Past the end it fails, and the value is 0. */
static inline bool varint_take(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    if (*at < end && (*at = varint_get(*at, value)) <= end)
        return true;
    *at = end;
    *value = 0;
    return false;
}
