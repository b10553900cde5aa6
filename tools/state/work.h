/* The stream and the device that a call's work goes to. */
#pragma once

#include "tools/state/objects.h"

enum {
    STREAM_DEFAULT = 0,
    STREAM_PER_THREAD = 2
};

struct place {
    bool has_stream; /* false when it is unknown */
    uint64_t stream;
    int device; /* that of the stream, or else the thread's current one; -1 when unknown */
};

struct place work_place(const struct objects *objects, const struct arguments *arguments);

/* The same from the call, whose arguments are read only if its kind does not say. */
struct place stream_place(const struct objects *objects, const struct call *call);

/* The same for any call. One that gives a device no work has no stream. */
struct place call_place(const struct objects *objects, const struct call *call);

/* Whether the call is nested in one that has any of these traits. */
static inline bool call_is_inside(const struct call *call, uint64_t traits) {
    return call->outer_traits & traits;
}

/* Whether the call's time is the host's waiting for a device. */
static inline bool function_waits(const struct function *function) {
    return function->traits & (TRAIT_WAIT | TRAIT_COPY);
}
