/* Reads a block that is being dropped, and adds it to the totals, the ledger and the series. */
#pragma once

#include "common/format.h"
#include "shim/cap/survivors.h"

/* `keep` gets each call that may still matter. `totals` has an entry for each function. */
void fold_block(const struct block_header *block, const uint8_t *body, struct dropped_total *totals,
                struct retention *retention, void (*keep)(const struct survivor *call, struct retention *retention));
