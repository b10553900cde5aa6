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

/* The account of time, or NULL unless it has a few steps after the warm-up, with all their work and device times. */
const struct account *inquiry_account(const struct inquiry *inquiry);

/* Starts a warning about time that the steps after the warm-up lost, or gives NULL if that is under the floor. */
struct finding *inquiry_report_loss(struct inquiry *inquiry, enum finding_kind kind, int64_t lost_ns);

/* "A step takes 80 ms on average, and loses 20 ms so." */
void finding_add_step_time(struct finding *finding, const struct account *account, int64_t lost_ns);

bool machine_was_busy(const struct account *account);

/* The host can then never get ahead, so the time between its launches is lost to those waits. */
static inline bool steps_wait_between_launches(const struct steps *steps) {
    return steps->typical.figures[STEP_WAITS] > steps->typical.figures[STEP_LAUNCHES] / 4;
}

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

/* "41% of the steps' time". */
struct phrase share_of_steps(const struct account *account, int64_t lost_ns);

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
