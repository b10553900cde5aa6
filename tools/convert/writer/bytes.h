/* A growing run of bytes. All zeros is an empty one, and free(start) releases it. */
#pragma once

#include "common/varint.h"
#include "tools/base/alloc.h"

struct bytes {
    uint8_t *start;
    size_t size, capacity;
};

/* Where so many more go. The slack that varint.h asks for follows them. */
static inline uint8_t *bytes_room(struct bytes *bytes, size_t more) {
    if (bytes->size + more + VARINT_MAX > bytes->capacity)
        bytes->start = reallocate(bytes->start, bytes->capacity = 2 * (bytes->size + more + VARINT_MAX));
    return bytes->start + bytes->size;
}

/* Takes what was written there. */
static inline void bytes_end_at(struct bytes *bytes, const uint8_t *end) {
    bytes->size = (size_t)(end - bytes->start);
}

static inline void bytes_add(struct bytes *bytes, const void *more, size_t size) {
    if (size)
        bytes_end_at(bytes, mempcpy(bytes_room(bytes, size), more, size));
}

static inline void bytes_add_number(struct bytes *bytes, uint64_t number) {
    bytes_end_at(bytes, varint_put(bytes_room(bytes, VARINT_MAX), number));
}
