/* Decides which dropped calls still matter. It knows handles and which refers to which, never what they mean. */
#pragma once

#include "shim/record/function.h"

struct piece {
    const uint8_t *bytes;
    size_t size;
};

struct survivor {
    uint64_t ticks; /* when it took effect */
    const struct function *function;
    uint32_t tid;
    int32_t device;
    struct piece arguments, result, plan; /* the payloads of its events */
};

bool survivors_start(size_t budget);

/* These two return how many calls were forgotten although they mattered. */
uint64_t survivors_add(const struct survivor *call);

/* Keeps what live objects need, and at most as much as takes `budget` bytes as events. */
uint64_t survivors_prune(size_t budget);

/* In time order, after pruning. */
void survivors_each(void (*visit)(const struct survivor *call, void *context), void *context);

void survivors_after_fork(void);
