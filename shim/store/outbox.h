/* Full lanes wait here for another thread to compress and write them. It is part of the file, so a kill loses none. */
#pragma once

#include "common/format.h"

#include <stdbool.h>

/* Makes the calling thread the one that empties it. It stays shut if that can have no descriptors of its own. */
bool outbox_open(void);

/* For that thread: waits for a lane, and writes what there is. Returns false if none came in that time. */
bool outbox_serve(uint64_t milliseconds);

/* Copies the lane's events. False if it is not open, or has no room. */
bool outbox_take(const struct lane_slot *slot);

/* Writes all that it has taken so far, which must come before any later block of the same lane. */
bool outbox_drain(void);

/* It takes nothing more, and is drained. */
void outbox_close(void);

void outbox_after_fork(void);
