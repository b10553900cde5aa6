/* Coarse figures over the whole run, in a fixed number of points whose step doubles as they run out. */
#pragma once

#include "common/format.h"

/* Each series has one writer at a time. A pool is as in the header's memory figures. */
void series_add(enum series_kind kind, unsigned pool, uint64_t from_ticks, uint64_t until_ticks, uint64_t amount);
void series_set_level(unsigned pool, uint64_t ticks, uint64_t before, uint64_t now);

/* NULL if nothing has been added to it. */
const struct series *series_get(enum series_kind kind, unsigned pool);

void series_after_fork(void);
