/* The part of a run that --since, --until and --steps choose, and the steps that --step-at does. */
#pragma once

#include "tools/trace/run.h"

struct stretch {
    int64_t since_ns, until_ns;
    const char *steps;   /* "A-B", "A" or NULL */
    const char *step_at; /* or NULL */
};

/* clang-format off */
#define WHOLE_RUN {INT64_MIN, INT64_MAX, NULL, NULL}
/* clang-format on */

static inline bool stretch_is_set(const struct stretch *stretch) {
    return stretch->since_ns != INT64_MIN || stretch->until_ns != INT64_MAX || stretch->steps;
}

/* Only passes --step-at on, without a look at whether it marks anything. */
void stretch_mark_steps(const struct stretch *stretch, const struct run *run);

/* Sets the mark and the window of each process, or exits with the reason. Steps take a pass over the run. */
void stretch_apply(const struct stretch *stretch, const struct run *run);
