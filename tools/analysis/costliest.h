/* Picks the keys that cost most, in device time, in host time or in calls. All zeros is an empty one. */
#pragma once

#include "tools/base/map.h"
#include "tools/trace/kinds.h"

struct costliest {
    struct map by_key;
    bool has_chosen;
};

/* Adds the totals of a kind of call, or of a piece. */
void costliest_add(struct costliest *costliest, uint64_t key, const struct kind *kind);

/* Keeps this many for each of the three. */
void costliest_choose(struct costliest *costliest, size_t count);
bool costliest_has(const struct costliest *costliest, uint64_t key);
void costliest_free(struct costliest *costliest);
