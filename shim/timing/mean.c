#include "shim/timing/mean.h"

#include "shim/base/guest.h"

enum {
    SMALLEST_BATCH = 3,
    FEWEST_FOR_A_VARIANCE = 7,
    DEVIATIONS = 4,
    STALL_FACTOR = 4,
    SHORTEST_MEMORY = 64,
    MEMORY_PER_VARIANCE = 10000, /* keeps the error near 1% */
};

MAY_RACE void mean_add(struct mean *mean, float ns) {
    struct batch *batch = &mean->batch;
    batch->count++;
    batch->sum += ns;
    batch->squares += (double)ns * ns;
    if (ns > batch->second_ns)
        batch->second_ns = ns < batch->longest_ns ? ns : batch->longest_ns;
    if (ns > batch->longest_ns)
        batch->longest_ns = ns;
}

/* A time that has been seen before is part of the work, however rare. */
static void leave_out_stall(struct batch *batch, float longest_before_ns) {
    double longest = batch->longest_ns;
    if (batch->count < 2 || longest <= 2 * longest_before_ns ||
        longest * (batch->count - 1) <= STALL_FACTOR * (batch->sum - longest) || longest <= 2 * batch->second_ns)
        return;
    batch->count--;
    batch->sum -= longest;
    batch->squares -= longest * longest;
    batch->longest_ns = batch->second_ns;
}

static bool differs(double difference, double variance, double tolerance) {
    return difference * difference > DEVIATIONS * DEVIATIONS * variance + tolerance * tolerance;
}

MAY_RACE void mean_end_batch(struct mean *mean) {
    struct batch batch = mean->batch;
    if (!batch.count || (batch.count < SMALLEST_BATCH && mean->weight >= SMALLEST_BATCH))
        return;
    mean->batch = (struct batch){0};
    leave_out_stall(&batch, mean->longest_ns);
    double count = batch.count, ns = batch.sum / count, variance = batch.squares / count - ns * ns;
    variance = variance > 0 ? variance : 0;
    double spread = count >= FEWEST_FOR_A_VARIANCE || variance > mean->variance ? variance : mean->variance;
    double memory = SHORTEST_MEMORY + MEMORY_PER_VARIANCE * mean->variance / (mean->ns * mean->ns + 1);
    double kept = differs(ns - mean->ns, spread / count, ns / 100) ? 0 : mean->weight < memory ? mean->weight : memory;
    double share = count / (count + kept), step = ns - mean->ns;
    mean->variance = (float)((1 - share) * (mean->variance + share * step * step) + share * variance);
    mean->ns += (float)(share * step);
    mean->weight = (float)(count + kept);
    mean->longest_ns = batch.longest_ns > mean->longest_ns || kept == 0 ? batch.longest_ns : mean->longest_ns;
}

bool mean_is_far_from(const struct mean *mean, float ns) {
    return differs(ns - mean->ns, mean->variance, mean->ns / 4);
}
