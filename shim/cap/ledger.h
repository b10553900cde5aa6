/* The sums of the dropped work, by kind, function, site, shape, kernel and device. */
#pragma once

#include "common/format.h"

#include <stdbool.h>
#include <stddef.h>

/* Past this many rows, new ones leave out their shape, then their site, and last their kernel. */
bool ledger_start(size_t most_rows);

struct work_sums *ledger_sums(struct work_key key);

/* The rows are never moved or removed. */
const struct dropped_work *ledger_rows(size_t *count);

void ledger_after_fork(void);
