/* Keeps the header's figures of memory as the calls are made. One that the runtime passes on counts once. */
#pragma once

#include "shim/device/history.h"
#include "shim/record/observer.h"

extern const struct observer memory_observer;

struct whereabouts {
    struct freed_memory last; /* all zeros if no allocation is known. Only its holding is set unless it was freed */
    bool is_freed;
    bool is_reused; /* by an allocation that came later */
};

/* What an address belonged to at a time. */
struct whereabouts memory_find(uint64_t address, uint64_t ticks);

void memory_after_fork(void);
