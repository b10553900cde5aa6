/* Puts one process's device work on a time axis. Events give only durations, so that work gets its earliest start. */
#pragma once

#include "tools/analysis/busy.h"
#include "tools/analysis/kernel_tracker.h"

/* All zeros is an empty one. */
struct schedule {
    struct map stream_ends;
};

/* Fails if neither the start nor the call is known. */
bool schedule_place(struct schedule *schedule, const struct activity *activity, const struct attribution *attribution,
                    struct interval *when);
void schedule_free(struct schedule *schedule);

static inline uint64_t activity_stream_key(const struct activity *activity) {
    return activity->stream ^ (uint64_t)(activity->device + 1) << 50 ^ (uint64_t)activity->source << 62;
}
