/* The total, extremes and percentiles of many durations, in little space. All zeros is an empty one. */
#pragma once

#include <stdint.h>

struct distribution {
    uint64_t count, total, minimum, maximum;
    uint64_t summed;   /* of `count`, those of which only the sum is known */
    uint32_t *buckets; /* only the range that is in use */
    uint16_t first_bucket, bucket_count;
};

void distribution_add(struct distribution *distribution, uint64_t value);

/* They count in the total and the maximum, and in a percentile only if there are no others. */
void distribution_add_sum(struct distribution *distribution, uint64_t count, uint64_t total, uint64_t maximum);

void distribution_merge(struct distribution *distribution, const struct distribution *more);

/* Within 1.6% of the true value, and exact when all values are equal. -1 when there are none. */
int64_t distribution_percentile(const struct distribution *distribution, unsigned percent);

void distribution_free(struct distribution *distribution);
