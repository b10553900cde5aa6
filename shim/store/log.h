/* Puts blocks in their streams, and keeps the file within its size cap. These take file_lock themselves. */
#pragma once

#include "common/block.h"
#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

/* Room to compress a lane in. */
struct packed_lane {
    _Alignas(64) char compressor[BLOCK_COMPRESSOR_SIZE];
    struct block_header block;
    uint8_t block_bytes[SLOT_SIZE];
};

/* Writes what the slot has committed as one block. */
bool log_append_lane(const struct lane_slot *slot, struct packed_lane *packed);

/* A note that others refer to may use more of the file than one that only informs. */
bool log_append_note(const struct block_header *block, bool essential);

/* How much of the room for notes that are not essential has been used. */
unsigned log_notes_percent(void);

/* A new mapped lane, or NULL. */
struct lane_slot *log_add_lane(void);

/* The same for the outbox. A small cap has no slots to spare for it. */
struct lane_slot *log_add_outbox_place(void);

void *log_add_table_slot(uint64_t index);
/* Whether the cap allows no more lanes. */
bool log_has_all_lanes(void);

void log_after_fork(void);
