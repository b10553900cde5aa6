/* Holds the dropped calls that may still matter. */
#pragma once

#include "shim/cap/survivor.h"

bool survivors_start(size_t budget);

/* Fails if there is no room until some have gone. */
bool survivors_add(const struct survivor *call);

/* Keeps only what live objects need. */
void survivors_prune(void);

/* What follows is for after pruning. Sizes are at least those of the calls as events. */
size_t survivors_size(void);

typedef void survivor_visitor(const struct survivor *call, void *context);

/* In time order. */
void survivors_each(survivor_visitor *visit, void *context);

/* Hands over the oldest calls, in time order and up to `size` bytes of them. Failures stay, and allocations if they
 * can. */
void survivors_remove_oldest(size_t size, survivor_visitor *visit, void *context);

/* Failures stay, then allocations, then the newest. Returns how many calls were forgotten. */
uint64_t survivors_forget_beyond(size_t size);

void survivors_after_fork(void);
