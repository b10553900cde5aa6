/* XLA's allocator cannot be followed. But it tells its totals, and each compiled function tells what it needs. */
#pragma once

#include <stdint.h>

/* Takes the totals of a PJRT device, on which the function in `site` is about to use so many bytes more. */
void xla_pool_look(void *device, uint32_t site, uint64_t bytes);

void xla_pool_after_fork(void);
