#pragma once

#include "common/format.h"
#include "shim/arch/arch.h"
#include "shim/base/guest.h"

#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL

extern bool clock_uses_counter;

/* Chooses what a tick is. */
void clock_start(void);

uint64_t clock_monotonic_ns(void);
uint64_t clock_realtime_ns(void);
struct clock_pair clock_read_pair(void);
void clock_sleep(uint64_t nanoseconds);

static inline uint64_t clock_ticks(void) {
    return LIKELY(clock_uses_counter) ? arch_counter() : clock_monotonic_ns();
}
