/* Finds, in a pass of its own, which calls mark the steps of a process. docs/commands.md gives the rules. */
#pragma once

#include "tools/analysis/step_beats.h"
#include "tools/state/interval.h"

/* A step begins at an `opener` after an `anchor`: the first that does not belong to the anchor's own step. */
struct rhythm {
    uint64_t count; /* of the anchor; 0 if nothing repeats */
    uint64_t anchor;
    uint64_t stride;                 /* only each so many times that its key comes is it the anchor */
    uint64_t opener;                 /* 0 for any work */
    uint64_t openers;                /* in each step, or 0 if that varies */
    uint64_t last_position;          /* of the anchor */
    uint32_t site;                   /* with `function`, the anchor's last call */
    const struct function *function; /* NULL for a range that no call follows */
    const char *basis;               /* what a step is, as in "one step of the optimizer" */
    const struct site *line;         /* of that, or NULL */
    bool has_only_layers;            /* there are no steps, since what repeats is layers */
};

/* The process must be loaded, and have no reader open. */
struct rhythm rhythm_find(struct process *process);
