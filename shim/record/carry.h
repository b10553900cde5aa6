/* What must outlive the blocks that the size cap drops: exact totals, and the calls that built live objects. */
#pragma once

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

/* Where the oldest calls go for good when more of them matter than the carry holds. */
struct archive {
    size_t (*room)(void);
    bool (*append)(const struct block_header *block);
};

/* `budget` bounds the bytes that carry_write produces. Fails if memory has run out. */
bool carry_start(size_t budget, struct archive archive);

/* `body` is the block's unpacked body. */
void carry_absorb(const struct block_header *block, const uint8_t *body, struct retention *retention);

bool carry_write(bool (*append)(const struct block_header *block), struct retention *retention);

void carry_after_fork(void);
