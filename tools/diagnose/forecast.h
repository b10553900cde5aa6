/* When the latest device work should have run, by how long the same work took before. A dead context does not say. */
#pragma once

#include "tools/base/map.h"
#include "tools/state/interval.h"
#include "tools/state/work.h"
#include "tools/trace/event.h"

enum {
    FORECAST_LENGTH = 4096 /* more than a driver queues before a launch blocks */
};

/* All zeros is an empty one. */
struct forecast {
    struct map usual_times, stream_ends;
    struct expected_work {
        void *owner;
        struct interval when;
    } latest[FORECAST_LENGTH];
    uint64_t count;
    bool has_unknown_work; /* since the last wait */
};

void forecast_add_activity(struct forecast *forecast, const struct activity *activity);

/* `owner` is handed back in `latest`. */
void forecast_add_work(struct forecast *forecast, const struct call *call, struct place place, void *owner);

/* A wait has succeeded. */
void forecast_restart(struct forecast *forecast);

/* Whether it can tell what ran during a wait: the device must still have had work when that began. */
bool forecast_covers(const struct forecast *forecast, struct interval wait);

/* How badly a piece of work fits a fault that was reported at this time. 0 if it should have been running. */
int64_t forecast_misfit(const struct expected_work *work, int64_t reported_ns);

void forecast_free(struct forecast *forecast);
