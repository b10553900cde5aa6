/* What memory has lately been given back, kept only in case a kernel faults. */
#pragma once

#include "shim/device/holdings.h"
#include "shim/record/lane.h"

struct freed_memory {
    struct holding holding; /* with the pool of the memory behind a mapping */
    uint64_t ticks;
    uint32_t site;
    uint16_t function_plus_one;
};

/* These two need the lock of the holdings. `lane` is that of the call that frees it, or NULL. */
void history_add_freed(struct holding holding, const struct lane *lane);

/* The last that held the address and was allocated by that time, or NULL. */
const struct freed_memory *history_find_freed(uint64_t address, uint64_t ticks);

/* A framework's allocator has made or freed a tensor. Only one thread at a time may say so for a device. */
void history_add_tensor(unsigned device, uint64_t address, uint64_t bytes, uint64_t ticks, bool is_freed);

/* When the tensor at the address was freed, if none had taken its place by that time. Otherwise 0. */
uint64_t history_tensor_freed_at(unsigned device, uint64_t address, uint64_t ticks);

void history_after_fork(void);
