/* Writes a whole trace of the current format, once, from whatever it is given. It knows nothing of where that is from.
 */
#pragma once

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

struct writer;

/* The trace starts at the offset `start` of the file. With `has_dropped`, the ring starts as it does after a drop. */
struct writer *writer_open(int descriptor, uint64_t start, bool has_dropped);

/*
 * Writes the table and the header, in which it sets the magic, the format, the checksum and where the streams lie.
 * Frees the writer, and returns the size of the trace. `error` is the errno of the first write that failed, or 0.
 */
uint64_t writer_close(struct writer *writer, struct file_header header, int *error);

/* `header` needs its kind, origin, calls, body_size and times_size. Fails if those are too large for a block. */
bool writer_add_block(struct writer *writer, enum slot_kind stream, const struct block_header *header, const void *body,
                      const void *times);

/* The same for the crash note. */
bool writer_set_crash(struct writer *writer, const struct block_header *header, const void *body);

/* Sets the slot's header, from the lane in its origin. */
void writer_add_lane(struct writer *writer, struct lane_slot *lane);

/*
 * Copies a row of `size` bytes, of whose header only the sort must be set. The copy has its number, and can be changed
 * until the writer is closed. NULL if the row is too large, or the table is full.
 */
void *writer_add_row(struct writer *writer, const struct row_header *row, size_t size);
