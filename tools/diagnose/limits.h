/* Holds a failed call against the documented limits in common/api/libraries/, whose README has their language. */
#pragma once

#include "tools/state/model.h"

enum relation {
    RELATION_MOST,
    RELATION_LEAST,
    RELATION_MULTIPLE_OF
};

struct limit {
    const char *functions, *when, *what, *value;
    enum relation relation;
    const char *bound, *fix;
};

struct breach {
    const struct limit *limit; /* NULL if none is broken */
    int64_t value, bound;
};

/* At the call's TRACE_BEGIN. `allowed_shared` is the dynamic shared memory that its kernel was given, or else -1. */
struct breach limits_check(const struct model *model, const struct call *call, int64_t allowed_shared);
