/* The run's sums over time, from the `progress` notes. They show how it went on while the size cap dropped its calls.
 */
#pragma once

#include "tools/state/interval.h"
#include "tools/trace/process.h"

enum sum {
    SUM_LAUNCHES,
    SUM_DEVICE_NS,
    SUM_WAIT_NS, /* in waits and copies */
    SUM_WORK_NS, /* in the other calls that submit work */
    SUM_COUNT,
};

struct sums_point {
    int64_t time_ns;
    double sums[SUM_COUNT];
    int64_t most_bytes[MEMORY_POOLS], bytes[MEMORY_POOLS]; /* the first is the most since the point before */
};

/* By time. `items` is released with free(). */
struct sums {
    struct sums_point *items;
    size_t count;
};

/* Empty unless calls were dropped. */
struct sums sums_read(const struct process *process);

/* By how much one grew, if it did so evenly between two notes, and after the last as just before it. */
double sums_growth(const struct sums *sums, enum sum sum, struct interval when);

/* On all devices. */
int64_t sums_device_bytes(const struct sums *sums, int64_t time_ns);
