/* Finds the slots of a file's streams, and the blocks in them. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/trace/file.h"

struct stream_slot {
    uint64_t index;
    uint64_t file_offset;
};

struct stream {
    struct trace_file *file;
    uint64_t start, end;
    VECTOR(struct stream_slot) slots; /* by index */
};

struct streams {
    struct stream notes, head, ring;
    struct stream table; /* only its slots */
};

/* Looks at no more than the first `slot_limit` slots. */
void streams_open(struct streams *streams, struct trace_file *file, size_t slot_limit);
void streams_close(struct streams *streams);

/* Gives the slots of each kind to the stream at that index, if there is one. */
void streams_find_slots(const struct trace_file *file, struct stream **by_kind, size_t kinds, size_t slot_limit);

struct block_walk {
    const struct stream *stream;
    uint64_t offset; /* of the current block */
    struct block_header header;
    uint64_t next;
    uint64_t wasted_bytes;
};

static inline struct block_walk block_walk_start(const struct stream *stream) {
    return (struct block_walk){.stream = stream, .offset = stream->start, .next = stream->start};
}

/* Moves to the next header, skipping and noting damage. Only block_load verifies a block. */
bool block_walk_next(struct block_walk *walk);

/* A block in memory, with the slack around it that varint.h asks for. All zeros is an empty one. */
struct block {
    struct block_header header;
    uint8_t *body, *times;
    uint8_t *storage;
    size_t capacity;
};

/* Makes room for the sizes in the block's header, and sets `body` and `times`. */
void block_reserve(struct block *block);

/* Reads, verifies and uncompresses the block at an offset. Notes damage on failure. */
bool block_load(struct block *block, const struct stream *stream, uint64_t offset);
void block_free(struct block *block);
