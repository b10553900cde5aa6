/* When the latest device work should have run, by how long the same work took before. A dead context does not say. */
#pragma once

#include "tools/base/map.h"
#include "tools/state/interval.h"
#include "tools/state/work.h"
#include "tools/trace/event.h"

enum {
    FORECAST_LENGTH = 4096 /* more than a driver queues before a launch blocks */
};

/* The kernels that went into one capture, in their order. */
struct captured_graph {
    VECTOR(struct captured_kernel {
        void *owner;
        int64_t kernel;
        uint64_t blocks;
    })
    kernels;
    uint64_t launches;
    int64_t usual_ns; /* -1 if unknown */
};

/* All zeros is an empty one. */
struct forecast {
    struct map usual_times, kernel_times, stream_ends, graphs;
    size_t captured_kernels;
    struct expected_work {
        void *owner;
        const struct captured_graph *graph; /* or NULL */
        struct interval when;
    } latest[FORECAST_LENGTH];
    uint64_t count;
    bool has_unknown_work; /* since the last wait */
};

typedef void forecast_listener(void *owner, int64_t misfit_ns);

void forecast_add_activity(struct forecast *forecast, const struct activity *activity);

/* `owner` is handed back by forecast_weigh. `graph` is the number of the capture that the call launches, or 0. */
void forecast_add_work(struct forecast *forecast, const struct call *call, struct place place, uint64_t graph,
                       void *owner);
void forecast_add_captured(struct forecast *forecast, const struct call *launch, uint64_t graph, void *owner);
/* A wait has succeeded. */
void forecast_restart(struct forecast *forecast);

/*
 * Tells each owner how badly its work fits a fault that this wait reported: 0 if it should have been running. It tells
 * nothing unless the device must still have had work during the wait.
 */
void forecast_weigh(const struct forecast *forecast, struct interval wait, forecast_listener *tell);
void forecast_free(struct forecast *forecast);
