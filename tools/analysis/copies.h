/* The size and direction of a copy, for any function with TRAIT_COPY. */
#pragma once

#include "tools/analysis/memory.h"

struct copy copy_decode(const struct memory *memory, const struct call *call);
void device_add_copy(struct device *device, struct copy copy, uint64_t count, int64_t host_ns);
