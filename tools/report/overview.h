/* What each process was doing over time, in a fixed number of steps. It observes the pass over a run. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/analysis/schedule.h"
#include "tools/render/json.h"

enum {
    OVERVIEW_STEPS = 720,
    OVERVIEW_PROCESSES = 16,
};

enum doing {
    DOING_WORK, /* queueing kernels and operations */
    DOING_COPY,
    DOING_WAIT,
    DOING_OTHER,
    DOING_DEVICE, /* not the host's doing: the time of its devices */
    DOING_KINDS,
};

struct strip {
    const struct process *process;
    int64_t start_ns, step_ns; /* from its first call, since a framework can take long to load */
    int64_t crash_ns;          /* -1 for none */
    struct interval dropped;
    uint64_t calls;
    double busy_ns[DOING_KINDS][OVERVIEW_STEPS];
    size_t latest_step; /* that anything was added to */
    bool has_failure[OVERVIEW_STEPS];
};

/* All zeros is an empty one. It keeps the processes that crashed, then the busiest. */
struct overview {
    VECTOR(struct strip *) strips;
    size_t omitted;
    struct strip_draft {
        struct overview *overview;
        struct strip *strip;
        struct schedule schedule;
    } draft; /* of one process */
};

struct observer overview_observer(struct overview *overview);
void strip_write(struct json *json, const struct strip *strip);
void overview_free(struct overview *overview);
