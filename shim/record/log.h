/* Puts blocks in their streams, and keeps the file within its size cap. These take file_lock themselves. */
#pragma once

#include "common/format.h"

#include <stdbool.h>

bool log_append_events(const struct block_header *block);

/* A note that others refer to may use more of the file than one that only informs. */
bool log_append_note(const struct block_header *block, bool essential);

/* A new mapped lane, or NULL. */
struct lane_slot *log_add_lane(void);

/* Whether the cap allows no more. */
bool log_has_all_lanes(void);

void log_after_fork(void);
