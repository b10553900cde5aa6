/* What stands in for the blocks that the size cap drops: their totals, and the calls that still matter. */
#pragma once

#include "shim/store/log.h"

extern const struct keeper carry_keeper;

void carry_after_fork(void);
