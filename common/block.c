#include "common/block.h"

#include <lz4.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* How many bytes LZ4 skips between tries. Events have few literals, so this costs next to no space. */
enum {
    ACCELERATION = 4
};

_Static_assert(sizeof(LZ4_stream_t) <= BLOCK_COMPRESSOR_SIZE, "LZ4's state fits the scratch space");

uint64_t checksum(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}

uint64_t file_header_checksum(const struct file_header *header) {
    return checksum(header, offsetof(struct file_header, checksum));
}

static uint64_t block_checksum(const struct block_header *block) {
    size_t skipped = offsetof(struct block_header, stored_size);
    return checksum((const char *)block + skipped, block_size(block) - skipped);
}

void block_pack(struct block_header *block, const void *body, size_t body_size, const void *times, size_t times_size,
                void *compressor) {
    char *stored = (char *)(block + 1);
    int size = 0;
    if (compressor && body_size > 1)
        size = LZ4_compress_fast_extState(compressor, body, stored, (int)body_size, (int)body_size - 1, ACCELERATION);
    if (size <= 0) {
        memmove(stored, body, body_size);
        size = (int)body_size;
    }
    if (times_size)
        memcpy(stored + size, times, times_size);
    block->magic = BLOCK_MAGIC;
    block->stored_size = (uint32_t)size;
    block->body_size = (uint32_t)body_size;
    block->times_size = (uint32_t)times_size;
    block->checksum = block_checksum(block);
}

bool block_is_plausible(const struct block_header *block) {
    return block->magic == BLOCK_MAGIC && block->body_size <= BLOCK_MAX_SIZE &&
           block->stored_size <= block->body_size && block->times_size <= BLOCK_MAX_SIZE;
}

bool block_unpack(const struct block_header *block, void *body) {
    const char *stored = (const char *)(block + 1);
    if (block->checksum != block_checksum(block))
        return false;
    if (block->stored_size == block->body_size) {
        memcpy(body, stored, block->body_size);
        return true;
    }
    return LZ4_decompress_safe(stored, body, (int)block->stored_size, (int)block->body_size) == (int)block->body_size;
}
