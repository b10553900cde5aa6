/* The total, extremes and percentiles of many durations, in little space. All zeros is an empty one. */
#pragma once

#include <stdint.h>

struct distribution {
    uint64_t count, total, minimum, maximum;
    uint32_t *buckets; /* only the range that is in use */
    uint16_t first_bucket, bucket_count;
};

void distribution_add(struct distribution *distribution, uint64_t value);

/* Within 1.6% of the true value, and exact when all values are equal. -1 when there are none. */
int64_t distribution_percentile(const struct distribution *distribution, unsigned percent);

void distribution_free(struct distribution *distribution);
