/*
 * Gives each step its busy time, in which work that overlaps counts once.
 *
 * Device times come stream by stream, and late, so they wait here until they can be put in order. Each piece then adds
 * to its step only what no earlier one has covered: of a kernel from 0 to 10 ms and a copy from 4 to 12, the copy adds
 * 2. The same is done once more without collectives, whose kernels mostly wait for other ranks.
 */
#pragma once

#include "tools/analysis/account_tracker.h"
#include "tools/analysis/steps.h"
#include "tools/base/map.h"

struct timed_piece {
    struct interval when;
    int64_t submitted_ns;
    uint64_t stream;
    struct time_entry *entry; /* in the account, or NULL */
    bool is_placed, is_collective, has_call, is_in_step;
};

/* All zeros is an empty one. */
struct step_overlap {
    VECTOR(struct timed_piece) pending;
    struct account_tracker *account; /* which gets the pieces in their order too */
    struct map stream_ends;
    int64_t busy_until_ns, working_until_ns;
};

void step_overlap_add(struct step_overlap *overlap, struct steps *steps, const struct activity *activity,
                      int64_t submitted_ns, bool is_collective, struct time_entry *entry);

/* Adds what is still waiting, and frees it. */
void step_overlap_finish(struct step_overlap *overlap, struct steps *steps);
