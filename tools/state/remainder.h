/*
 * What the table and the counters have beyond the events: the calls and the work that the size cap dropped, and the
 * queries and setters that were only counted. Events and remainder together are the whole run.
 *
 * These take a loaded process, and read it through unless that has been done.
 */
#pragma once

#include "tools/trace/reader.h"

/* A count is negative where a kind has handed a failed call on to another, as in a full table. */
struct remainder {
    int64_t calls, ns; /* for a piece, a sample or a failure, how many there were, and how long they took */
    int64_t outermost_ns;
    int64_t timed_calls;
    int64_t estimates, estimated_ns; /* with the untimed calls that failed */
};

struct remainder remainder_of_kind(const struct process *process, const struct kind *kind);

/* Of a function that has a counter. `only_dropped` leaves out the calls that were never events. */
struct remainder remainder_of_counter(const struct process *process, const struct function *function,
                                      bool only_dropped);

struct dropped_calls {
    uint64_t calls, errors;
};

/* The dropped calls of the kinds that `is_wanted` picks. Those that went into a graph are left out. None, in a look at
 * the end. */
struct dropped_calls remainder_count(const struct process *process,
                                     bool (*is_wanted)(const struct kind *kind, const void *context),
                                     const void *context);
