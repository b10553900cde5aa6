#include "tools/base/distribution.h"

#include "tools/base/alloc.h"

#include <string.h>

enum {
    STEP_BITS = 5,
    STEPS = 1 << STEP_BITS /* buckets in each power of two */
};

static unsigned bucket_of(uint64_t value) {
    if (value < STEPS)
        return (unsigned)value;
    unsigned shift = 63 - (unsigned)__builtin_clzll(value) - STEP_BITS;
    return shift * STEPS + (unsigned)(value >> shift);
}

static uint64_t bucket_middle(unsigned bucket) {
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((uint64_t)(bucket - shift * STEPS) << shift) + ((uint64_t)1 << shift) / 2;
}

static void widen(struct distribution *distribution) {
    unsigned first = bucket_of(distribution->minimum), count = bucket_of(distribution->maximum) - first + 1;
    if (distribution->buckets && count == distribution->bucket_count)
        return;
    uint32_t *buckets = allocate(count * sizeof *buckets);
    if (distribution->buckets)
        memcpy(buckets + (distribution->first_bucket - first), distribution->buckets,
               distribution->bucket_count * sizeof *buckets);
    free(distribution->buckets);
    distribution->buckets = buckets;
    distribution->first_bucket = (uint16_t)first;
    distribution->bucket_count = (uint16_t)count;
}

void distribution_add(struct distribution *distribution, uint64_t value) {
    if (distribution->count++ == distribution->summed || value < distribution->minimum)
        distribution->minimum = value;
    if (value > distribution->maximum)
        distribution->maximum = value;
    distribution->total += value;
    if (bucket_of(value) - distribution->first_bucket >= distribution->bucket_count)
        widen(distribution);
    distribution->buckets[bucket_of(value) - distribution->first_bucket]++;
}

void distribution_add_sum(struct distribution *distribution, uint64_t count, uint64_t total, uint64_t maximum) {
    distribution->count += count;
    distribution->summed += count;
    distribution->total += total;
    distribution->maximum = maximum > distribution->maximum ? maximum & INT64_MAX : distribution->maximum;
}

void distribution_merge(struct distribution *distribution, const struct distribution *more) {
    if (more->buckets && (!distribution->buckets || more->minimum < distribution->minimum))
        distribution->minimum = more->minimum;
    distribution->maximum = more->maximum > distribution->maximum ? more->maximum : distribution->maximum;
    distribution->count += more->count;
    distribution->summed += more->summed;
    distribution->total += more->total;
    if (!more->buckets)
        return;
    widen(distribution);
    for (unsigned i = 0; i < more->bucket_count; i++)
        distribution->buckets[more->first_bucket + i - distribution->first_bucket] += more->buckets[i];
}

int64_t distribution_percentile(const struct distribution *distribution, unsigned percent) {
    if (!distribution->count)
        return -1;
    uint64_t count = distribution->count - distribution->summed, rank = (count * percent + 99) / 100, seen = 0;
    if (percent == 100 && distribution->maximum)
        return (int64_t)distribution->maximum;
    if (!count)
        return (int64_t)(distribution->total / distribution->count & INT64_MAX);
    if (rank <= 1)
        return (int64_t)distribution->minimum;
    for (unsigned i = 0; (rank < count || distribution->summed) && i < distribution->bucket_count; i++) {
        if ((seen += distribution->buckets[i]) < rank)
            continue;
        uint64_t value = bucket_middle(distribution->first_bucket + i);
        if (value <= distribution->maximum)
            return (int64_t)(value < distribution->minimum ? distribution->minimum : value);
    }
    return (int64_t)distribution->maximum;
}

void distribution_free(struct distribution *distribution) {
    free(distribution->buckets);
    *distribution = (struct distribution){0};
}
