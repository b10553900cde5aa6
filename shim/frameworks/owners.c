#include "shim/frameworks/owners.h"

#include "shim/base/guest.h"
#include "shim/base/pages.h"

#include <errno.h>

enum {
    FIRST_CAPACITY = 256,
    LARGEST_CAPACITY = 1 << 23
};

static size_t home_of(const struct owners *owners, uintptr_t address) {
    return (address * 0x9e3779b97f4a7c15 >> 40) & (owners->capacity - 1);
}

static struct owned *place_of(const struct owners *owners, uintptr_t address) {
    size_t at = home_of(owners, address);
    while (owners->entries[at].address && owners->entries[at].address != address)
        at = (at + 1) & (owners->capacity - 1);
    return &owners->entries[at];
}

RARELY_CALLED static bool grow(struct owners *owners) {
    int saved_errno = errno;
    struct owners larger = {NULL, owners->capacity ? 2 * owners->capacity : FIRST_CAPACITY, owners->count};
    if (larger.capacity <= LARGEST_CAPACITY && (larger.entries = pages_map(larger.capacity * sizeof(struct owned)))) {
        for (size_t i = 0; i < owners->capacity; i++)
            if (owners->entries[i].address)
                *place_of(&larger, owners->entries[i].address) = owners->entries[i];
        if (owners->entries)
            pages_unmap(owners->entries, owners->capacity * sizeof(struct owned));
        *owners = larger;
    }
    errno = saved_errno;
    return larger.entries;
}

bool owners_put(struct owners *owners, uintptr_t address, void *owner) {
    if (UNLIKELY(!address || (2 * owners->count >= owners->capacity && !grow(owners))))
        return false;
    struct owned *place = place_of(owners, address);
    if (UNLIKELY(place->address))
        return false;
    *place = (struct owned){address, owner};
    owners->count++;
    return true;
}

/* Each later entry of the run moves into the hole if that is no nearer its start than the entry's home. */
void *owners_take(struct owners *owners, uintptr_t address) {
    struct owned *place = owners->count ? place_of(owners, address) : NULL;
    if (!place || !place->address)
        return NULL;
    void *owner = place->owner;
    size_t mask = owners->capacity - 1, hole = (size_t)(place - owners->entries);
    for (size_t at = (hole + 1) & mask; owners->entries[at].address; at = (at + 1) & mask)
        if (((at - home_of(owners, owners->entries[at].address)) & mask) >= ((at - hole) & mask)) {
            owners->entries[hole] = owners->entries[at];
            hole = at;
        }
    owners->entries[hole].address = 0;
    owners->count--;
    return owner;
}
