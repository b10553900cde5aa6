/* A stretch of time. One that ends before it starts is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct interval {
    int64_t start_ns, end_ns;
};

static inline int64_t interval_length(struct interval interval) {
    return interval.end_ns > interval.start_ns ? interval.end_ns - interval.start_ns : 0;
}

static inline struct interval interval_overlap(struct interval a, struct interval b) {
    return (struct interval){a.start_ns > b.start_ns ? a.start_ns : b.start_ns,
                             a.end_ns < b.end_ns ? a.end_ns : b.end_ns};
}

static inline bool interval_holds(struct interval interval, int64_t time_ns) {
    return time_ns >= interval.start_ns && time_ns < interval.end_ns;
}
