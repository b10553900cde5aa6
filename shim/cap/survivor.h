/* A dropped call that may still matter. */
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
    uint64_t maker; /* the id of the call that made the memory or mapping that it makes or ends; else 0 */
    uint16_t lane;
};
