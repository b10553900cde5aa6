/* The size and direction of a copy, for any function with TRAIT_COPY. */
#pragma once

#include "tools/analysis/memory.h"

struct copy {
    int64_t bytes; /* -1 when unknown */
    enum direction direction;
    bool is_pageable; /* it is asynchronous, and its host side is known not to be pinned */
};

struct copy copy_decode(const struct memory *memory, const struct arguments *arguments);
void device_add_copy(struct device *device, struct copy copy, const struct call *call);
