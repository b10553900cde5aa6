/* What the operations or the kernels of each NVTX range add up to, in a run that was read by range. */
#pragma once

#include "tools/analysis/kernels.h"

struct range_total {
    const char *range; /* NULL for the work outside any */
    uint64_t count;    /* calls or launches */
    int64_t device_ns; /* -1 unless some of them were timed */
};

/* The costliest first. Released with free(items). */
struct range_totals {
    struct range_total *items;
    size_t count;
};

struct range_totals range_totals_of_ops(const struct ops *ops);
struct range_totals range_totals_of_kernels(const struct kernels *kernels);
