/*
 * When the size cap dropped events. It drops whole blocks, so each lane has a gap of its own, and a quiet lane keeps
 * calls from the time of the others' gaps.
 */
#pragma once

#include "tools/state/interval.h"
#include "tools/trace/process.h"

struct lane_gap {
    uint32_t lane;
    struct interval when; /* from its last event that was kept to its last that was dropped */
};

/* From the first event that was dropped to the last, over all lanes. Empty, at INT64_MIN, if none was. */
struct interval dropped_period(const struct process *process);

struct dropped {
    VECTOR(struct lane_gap) gaps; /* by start */
    struct interval period;       /* dropped_period */
};

/* The process must be loaded. */
void dropped_find(struct dropped *dropped, const struct process *process);
void dropped_free(struct dropped *dropped);

static inline bool dropped_surrounds(const struct dropped *dropped, int64_t time_ns) {
    return time_ns < dropped->period.end_ns && time_ns > dropped->period.start_ns;
}
