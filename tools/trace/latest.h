/* A lane's ring of its latest calls on the short path, which have their own arguments. */
#pragma once

#include "tools/trace/call.h"

struct latest {
    struct latest_call head;
    struct payload arguments, outputs;
};

/* All zeros is an empty one. */
struct latest_calls {
    VECTOR(struct latest) all; /* the oldest first */
    uint8_t *ring;
};

/* `position_after` is the slot's `newest_position` once it has been copied, since a running process writes on. */
void latest_calls_read(struct latest_calls *calls, const struct lane_slot *slot, uint64_t position_after);
void latest_calls_free(struct latest_calls *calls);

/* The entry of a repeat, or NULL. */
const struct latest *latest_calls_find(const struct latest_calls *calls, uint64_t serial);

static inline bool latest_calls_may_have(const struct latest_calls *calls, uint64_t serial) {
    return calls->all.count && serial >= calls->all.items[0].head.serial;
}
