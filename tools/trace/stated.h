/* A call as a row of the table states it, with the rows of the descriptors that it names. */
#pragma once

#include "tools/trace/call.h"

struct stated_call {
    const struct function *function;
    enum object_part part;
    uint32_t element; /* its place in a getter's answer */
    uint32_t tid;
    uint64_t id;
    struct payload arguments, outputs, plan;
    struct payload children; /* for stated_next_child */
};

struct stated_child {
    uint64_t row, parameter, element;
};

/* Both take the first from a list, and fail at its end. */
bool stated_next_call(struct payload *list, const struct catalog *catalog, struct stated_call *call);
bool stated_next_child(struct payload *children, struct stated_child *child);

/* A call that has succeeded, with no time and no thread of its own. */
struct call stated_as_call(const struct stated_call *stated);
