/* The single launches that took longest on a device. */
#pragma once

#include "tools/analysis/analysis.h"

enum {
    MAX_SLOWEST = 100000
};

struct timed_launch {
    const struct process *process;
    struct activity activity;
    struct attribution attribution;
    uint64_t order;
    const struct steps *steps; /* of its process, or NULL */
};

/* It points into the analysis. Release `launches.items` with free(). */
struct slowest {
    size_t limit; /* from 1 to MAX_SLOWEST */
    VECTOR(struct timed_launch) launches;
    int64_t threshold_ns;
    uint64_t seen;
};

/* After the pass, `launches` has the slowest first. */
struct observer slowest_observer(struct slowest *slowest, size_t limit);

/* After a pass with ANALYSE_STEPS. */
void slowest_find_steps(struct slowest *slowest, const struct analysis *analysis);
