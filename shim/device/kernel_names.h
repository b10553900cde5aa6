/*
 * Numbers the names of kernels, and writes each to the trace once.
 *
 * A compiler can make new ones for ever. Past a bound, they share the name of their family, such as
 * triton_poi_fused_add_* for triton_poi_fused_add_41872. One that keeps coming gets its own after all.
 */
#pragma once

#include "common/span.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    LONGEST_KERNEL_NAME = 32 << 10
};

struct kernel_number {
    uint32_t plus_one; /* 0 for an empty name */
    bool is_shared;    /* for now, so it is to be asked for again at the next launch */
};

struct kernel_number kernel_number_of(struct span name);
void kernel_names_after_fork(void);
