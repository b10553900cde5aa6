/* Where pinned and device memory lie. A repeat has no pointers, so the two sides of a copy are part of its kind. */
#pragma once

#include "common/format.h"

/* Takes no lock, and is right unless a range is added or removed at that moment. */
enum copy_side side_of_address(uint64_t address);

/* The start of the pinned or device memory that an address lies in, or 0. */
uint64_t sides_start_of(uint64_t address);

/* These need a lock around them. The side is SIDE_PINNED or SIDE_DEVICE. */
void sides_add(enum copy_side side, uint64_t start, uint64_t size);
void sides_remove(enum copy_side side, uint64_t start);
void sides_after_fork(void);
