/*
 * Hides pointer authentication from libunwind. Before 1.7 it gives up on a function that signs its return address,
 * and on Ubuntu 24.04 for Arm every function does.
 */
#pragma once

#include "shim/base/peek.h"

/* Where the unwind instructions of the current function say that the signature comes or goes. */
struct signing_marks {
    uintptr_t addresses[64];
    unsigned count;
};

void signing_marks_find(struct signing_marks *marks, struct peek_cache *cache, uintptr_t start, uintptr_t end);

/* The word at `address`, with marks turned into no-ops and a saved return address without its signature. */
uint64_t signing_hide(const struct signing_marks *marks, uintptr_t address, uint64_t word);
