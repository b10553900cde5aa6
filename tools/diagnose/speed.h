/* What the rules about speed and memory share. */
#pragma once

#include "tools/diagnose/inquiry.h"

#define NEVER ((struct interval){0, 0})

/* The length of the run without its imports, which a slow disk can make longer than a short job. */
int64_t inquiry_working_time(const struct inquiry *inquiry);

/* Whether a fix that gains so much is worth the user's time. An imported recording is a sample, so only shares count.
 */
bool saving_matters(const struct process *process, int64_t working_ns, int64_t saving_ns);

/* Starts a warning with its saving. `process` is the one that it is about. */
struct finding *findings_add_saving(struct findings *findings, enum finding_kind kind, const struct process *process,
                                    int64_t saving_ns);

/* The process's steps, or NULL unless it has so many and the trace has all their work. */
const struct steps *inquiry_steps(const struct inquiry *inquiry, uint64_t fewest);

/* The same, and all their device times. */
const struct steps *inquiry_timed_steps(const struct inquiry *inquiry, uint64_t fewest);

/*
 * The time of a step in which the device has none of its own work. Collectives mostly wait for other ranks, so they
 * count as idle, unless the host waits too: then they set the pace, and a quicker host would gain nothing.
 */
int64_t step_idle_ns(const struct step *step);

/* What so much in each step comes to. */
static inline int64_t over_steps(int64_t each, uint64_t steps) {
    return time_clamp((__int128)each * steps);
}

/* " at train.py:12", or nothing for NULL. */
struct phrase {
    char text[200];
};
struct phrase at_site(const struct site *site);

/* ", in h.0.mlp", or nothing for NULL. */
struct phrase in_layer(const struct model_layer *layer);

/* Adds up amounts by line. All zeros is an empty one. */
struct site_tally {
    struct map sums;
    const struct site *top;
    uint64_t top_amount;
};

void site_tally_add(struct site_tally *tally, const struct site *site, uint64_t amount);

/* Frees it, and gives the line with the most, or NULL. */
const struct site *site_tally_finish(struct site_tally *tally);

/* How the process's cards were held back through at least half of `when`, as in "heat, at 900 of 1410 MHz". */
struct throttling {
    char why[96]; /* empty if they were not */
    const char *advice;
    int64_t clock_mhz; /* or -1 */
};

#define THROTTLING_COMMAND "nvidia-smi -q -d PERFORMANCE,TEMPERATURE,POWER"

struct throttling throttling_during(const struct inquiry *inquiry, struct interval when);
