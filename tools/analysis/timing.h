/* Where a run's device times come from, and why some are missing. */
#pragma once

#include "tools/trace/process.h"

/* What the shim chose, at the first piece of device work or when it had to change. */
struct timing_choice {
    enum activity_source source;
    char *reason;     /* why it is not CUPTI, or NULL */
    bool has_windows; /* CUPTI goes on, for part of the time */
    bool is_change;   /* from another source, in mid-run */
    int64_t time_ns;  /* in the first process that chose so */
    uint64_t processes;
};

struct timing {
    VECTOR(struct timing_choice) choices;
    uint64_t lost; /* pieces of work whose time was dropped or never came */
};

void timing_add_process(struct timing *timing, const struct process *process);
void timing_free(struct timing *timing);

/* "cupti", "event", "sampled" or "none". */
const char *source_name(enum activity_source source);

/* The source of a sum. Events include more than the work itself, so any part from them makes it theirs, and likewise
 * for estimates. */
static inline enum activity_source source_of_sum(enum activity_source a, enum activity_source b) {
    return a > b ? a : b;
}

/* What text puts before a device time. */
static inline const char *source_mark(enum activity_source source) {
    return source == SOURCE_ESTIMATE ? "~" : "";
}

/* The same for a total of the run. */
static inline const char *timing_mark(const struct timing *timing) {
    for (size_t i = 0; i < timing->choices.count; i++)
        if (timing->choices.items[i].source == SOURCE_ESTIMATE)
            return "~";
    return "";
}
