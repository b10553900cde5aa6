/* Reads the program's memory without faulting. */
#pragma once

#include "shim/arch/arch.h"
#include "shim/base/guest.h"

enum {
    PEEK_PAGE_BITS = 12,
    PEEK_CACHE_SIZE = 256
};

/* Pages that the kernel has confirmed. One that has gone since faults, and the fault handler recovers. */
struct peek_cache {
    uintptr_t pages[PEEK_CACHE_SIZE];
};

bool peek_are_readable(struct peek_cache *cache, uintptr_t first_page, uintptr_t last_page);

/* Without a cache, the kernel is asked every time. */
static inline bool peek_is_readable(struct peek_cache *cache, const void *address, size_t size) {
    uintptr_t first = (uintptr_t)address >> PEEK_PAGE_BITS, last = ((uintptr_t)address + size - 1) >> PEEK_PAGE_BITS;
    return LIKELY(cache && first && first == last && cache->pages[first % PEEK_CACHE_SIZE] == first) ||
           peek_are_readable(cache, first, last);
}

static inline bool peek(struct peek_cache *cache, void *to, const void *from, size_t size) {
    return !size || (peek_is_readable(cache, from, size) && arch_copy(to, from, size));
}

/* Copies up to `limit` characters without the terminator. Returns how many, or -1. */
long peek_string(struct peek_cache *cache, char *to, const char *from, size_t limit);
