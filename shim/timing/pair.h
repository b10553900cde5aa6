/*
 * What a pair of events says of the work between them.
 *
 * An idle device stamps the first event at once, and then waits for the launch. A kernel of 3 µs whose launch takes 6
 * µs so reads as 9 µs. The host knows how long it took to launch, and that is taken off. On a busy stream both events
 * are queued with the work, and the pair is right as it is.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The host's side, in ticks. */
struct pair_timeline {
    uint64_t starting, started;               /* before and after the first event was recorded */
    uint64_t first_submitted, last_submitted; /* pieces of work. 0 if none was seen */
    uint64_t returned, stopped;
    unsigned pieces;
    bool was_idle;
    bool may_block; /* its work may run while the submission has not returned */
};

struct pair_reading {
    uint64_t work_ns; /* from 1 to the pair's */
    bool is_spoiled;  /* the host stalled, so that it says little */
};

struct pair_reading pair_read(const struct pair_timeline *host, uint64_t pair_ns, double ticks_per_ns);
