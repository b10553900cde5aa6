/* Holds the dropped calls that may still matter. */
#pragma once

#include "shim/record/function.h"

enum survival {
    SURVIVES_AS_STATE,   /* of an object or an allocation, for as long as that lives */
    SURVIVES_AS_EXHIBIT, /* the first operation of a shape */
    SURVIVES_AS_FAILURE, /* one of the first of its function and status */
};

struct piece {
    const uint8_t *bytes;
    size_t size;
};

struct survivor {
    uint64_t ticks; /* when it took effect */
    const struct function *function;
    uint32_t tid;
    int32_t device;
    struct piece arguments, result, plan, context; /* the payloads of its events */
    enum survival reason;
};

bool survivors_start(size_t budget);

/* Fails if there is no room until some have gone. */
bool survivors_add(const struct survivor *call);

/* Keeps only what live objects need. */
void survivors_prune(void);

/* What follows is for after pruning. Sizes are at least those of the calls as events. */
size_t survivors_size(void);

typedef void survivor_visitor(const struct survivor *call, void *context);

/* In time order. */
void survivors_each(survivor_visitor *visit, void *context);

/* Hands over the oldest calls, in time order and up to `size` bytes of them. Failures stay, and allocations if they
 * can. */
void survivors_remove_oldest(size_t size, survivor_visitor *visit, void *context);

/* Failures stay, then allocations, then the newest. Returns how many calls were forgotten. */
uint64_t survivors_forget_beyond(size_t size);

void survivors_after_fork(void);
