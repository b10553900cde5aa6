/* A sequence of bytes that is spread over slots. Everything here needs access to the file. */
#pragma once

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

struct stream {
    enum slot_kind kind;
    uint64_t end;
    uint64_t first_index, slot_count; /* of the slots that it holds */
    uint32_t *slots;                  /* circular, by index */
    uint64_t capacity;
};

/* How many new slots this many more bytes take. */
uint64_t stream_slots_needed(const struct stream *stream, size_t size);

/* The bytes count once the caller has stored the new end in the file's header. */
bool stream_append(struct stream *stream, const void *bytes, size_t size);
bool stream_read(const struct stream *stream, uint64_t position, void *bytes, size_t size);

/* Frees the slots that lie wholly before a position. */
void stream_release_before(struct stream *stream, uint64_t position);

void stream_reset(struct stream *stream);
