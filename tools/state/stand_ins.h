/* A reproducer needs an address for each pointer. Where a row has none, one stands in that no program can have had. */
#pragma once

#include "tools/trace/value.h"

enum {
    STAND_IN_BIT = 55
};

static inline bool address_is_stand_in(uint64_t address) {
    return address >> STAND_IN_BIT == 1;
}

/*
 * Makes the arguments of a stated call look like its own. `count` is how many addresses have been given out. The result
 * holds the arguments, and is released with free().
 */
uint8_t *stand_ins_give(struct call *call, uint64_t *count);
