/* Cuts the events of one process into steps, and adds up what each one cost. */
#pragma once

#include "tools/analysis/devices.h"
#include "tools/analysis/queues.h"
#include "tools/analysis/step_costs.h"
#include "tools/analysis/step_overlap.h"
#include "tools/analysis/step_rhythm.h"
#include "tools/analysis/steps.h"
#include "tools/state/model.h"

struct step_tracker {
    struct steps *steps;
    struct step_costs costs;
    struct step_overlap overlap;
    struct account_tracker account;
    const struct steps *cut_steps; /* those of a window, which are known beforehand; or NULL */
    const struct steps *numbered;  /* if they have been found already, their rows take the rhythm's place; or NULL */
    const struct process *process;
    const struct devices *devices;
    const struct kernel_tracker *kernels;
    struct rhythm rhythm;
    struct beat_reader beats;
    size_t row_limit;
    uint64_t steps_in_a_row;

    bool keeps_causes;
    bool is_open;   /* the last row is taking calls */
    bool is_armed;  /* the anchor has come, so the next opener begins a step */
    bool is_over;   /* the loop has ended */
    bool reads_all; /* the last step has come, so nothing more is skimmed */
    int64_t began_ns, last_length_ns, quiet_since_ns, unclaimed_gap_ns, held_bytes;
    uint64_t work, last_work;       /* in this step and in the one before */
    uint64_t anchors, last_anchors; /* the same for calls like the anchor's */
    uint64_t openers;               /* in this step */
    uint64_t anchor_keys;           /* so far */

    /* Around what the size cap dropped, the steps that are not whole give way to estimates. */
    struct interval dropped, missing;
    enum {
        BEFORE_MISSING,
        IN_MISSING,
        AFTER_MISSING
    } part;
    uint64_t missing_anchors; /* that were kept all the same */
};

/* `steps` gets the result. */
void step_tracker_init(struct step_tracker *tracker, struct steps *steps, struct rhythm rhythm,
                       const struct process *process, const struct devices *devices,
                       const struct kernel_tracker *kernels);

/* Has the account filled in too. `cut_steps` is NULL unless they are those of a window. */
void step_tracker_keep_account(struct step_tracker *tracker, struct account *account, const struct memory *memory,
                               const struct steps *cut_steps);

/* With an account: for every event, after step_tracker_add_event. */
void step_tracker_add_to_account(struct step_tracker *tracker, const struct trace_event *event);

/* After the steps have their figures. */
void step_tracker_finish_account(struct step_tracker *tracker);

/* Only if the rhythm has a count, and after the trackers of kernels and memory have had the event. */
void step_tracker_add_event(struct step_tracker *tracker, const struct trace_event *event);

/* For an event outside a window that numbers the steps. */
void step_tracker_add_outside(struct step_tracker *tracker, struct model *model, const struct trace_event *event);
void step_tracker_add_blocking(struct step_tracker *tracker, const struct blocking *blocking);
void step_tracker_finish(struct step_tracker *tracker);
void step_tracker_free(struct step_tracker *tracker);

/* Puts in the rows for the steps that are missing. */
void step_tracker_estimate(struct step_tracker *tracker);
