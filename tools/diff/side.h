/* One of the two runs that are compared, read in one pass. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/diagnose/failures.h"
#include "tools/diagnose/finding.h"

struct first_failure {
    char *function, *status, *call;
    bool was_declined; /* as healthy programs often are */
};

struct side {
    struct analysis analysis;
    struct findings findings;
    VECTOR(struct first_failure) failures; /* one for each function and status, in order */
    size_t main;                           /* the process with the most calls, which stands for the run */
    VECTOR(char *) environment;            /* of that process: "NAME=value" */
    struct failures current;
};

void side_read(struct side *side, const struct run *run);
void side_free(struct side *side);

static inline const struct process_analysis *side_main(const struct side *side) {
    return &side->analysis.processes.items[side->main];
}

const struct first_failure *side_find_failure(const struct side *side, const char *function, const char *status);
