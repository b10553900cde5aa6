/* Where pinned host memory lies. A copy from there is another kind than one from pageable memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes no lock, and is right unless a range is added or removed at that moment. */
bool pinned_has(uint64_t address);

/* Whether every range has had room. */
bool pinned_is_complete(void);

/* These need a lock around them. */
void pinned_add(uint64_t start, uint64_t size);
void pinned_remove(uint64_t start);
void pinned_after_fork(void);
