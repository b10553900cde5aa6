/* Lists of sizes, and arithmetic in which -1 is unknown. */
#pragma once

#include "tools/trace/value.h"

enum {
    MAX_RANK = 12
};

/* A count of 0 means unknown. */
struct dims {
    size_t count;
    int64_t items[MAX_RANK];
};

struct dims dims_of(struct value list);

/* -1 when either is unknown or negative, or on overflow. */
int64_t checked_product(int64_t a, int64_t b);
int64_t dims_product(const struct dims *dims, size_t from, size_t until);
