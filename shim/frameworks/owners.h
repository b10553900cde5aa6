/* What each live address belongs to. Unlike base/map.h it forgets, and its caller holds the lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct owners {
    struct owned {
        uintptr_t address;
        void *owner;
    } *entries;
    size_t capacity, count;
};

/* Fails if memory has run out, or if the address is 0 or has an owner. */
bool owners_put(struct owners *owners, uintptr_t address, void *owner);

/* Removes the address. NULL if it has no owner. */
void *owners_take(struct owners *owners, uintptr_t address);
