/* Checksums and compression of blocks. */
#pragma once

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    BLOCK_COMPRESSOR_SIZE = 20 << 10
};

uint64_t checksum(const void *bytes, size_t size);
uint64_t file_header_checksum(const struct file_header *header);

static inline size_t block_size(const struct block_header *block) {
    return sizeof *block + (size_t)block->stored_size + block->times_size;
}

/*
 * Completes a block whose kind and origin are set, and which has room for the body and the times as they are.
 * `compressor` is BLOCK_COMPRESSOR_SIZE aligned bytes of scratch space, or NULL to store the body plainly.
 */
void block_pack(struct block_header *block, const void *body, size_t body_size, const void *times, size_t times_size,
                void *compressor);

/* Whether the header alone could be a block's: check this before trusting its sizes. */
bool block_is_plausible(const struct block_header *block);

/* Verifies a whole block, and writes its `body_size` bytes to `body`. */
bool block_unpack(const struct block_header *block, void *body);
