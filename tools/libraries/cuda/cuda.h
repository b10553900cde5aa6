/* What only the names of the driver's and the runtime's functions tell. */
#pragma once

#include "tools/trace/call.h"

enum allocation_kind {
    ALLOCATION_DEVICE,
    ALLOCATION_MANAGED,
    ALLOCATION_STREAM_ORDERED,
    ALLOCATION_VIRTUAL,
    ALLOCATION_ARRAY,
    ALLOCATION_PINNED,
};

enum allocation_kind cuda_allocation_kind(const struct function *allocator);

/* Whether it copies or sets one run of bytes, whose length is an argument. */
bool cuda_is_linear_transfer(const struct function *function);

/* The release of CUDA whose form of a function a look-up asks for, or -1. */
int64_t cuda_release_looked_up(const struct call *look_up);
