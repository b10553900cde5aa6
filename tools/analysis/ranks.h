/*
 * Compares the ranks of a job. Collectives keep ranks in step, so they all take equally long, and the slow one is the
 * one that waits least. Only durations are compared, which needs no agreement between the clocks of machines.
 */
#pragma once

#include "tools/analysis/devices.h"
#include "tools/analysis/ops.h"
#include "tools/analysis/totals.h"

enum waiting_place {
    WAITING_ON_HOST,   /* in collectives, synchronisations and launches that block */
    WAITING_ON_DEVICE, /* in the kernels of collectives */
    WAITING_PLACES,
};

/* All the processes that have one rank. */
struct rank {
    int number;
    const char *host;
    uint64_t calls, collectives;
    int64_t waiting_ns[WAITING_PLACES]; /* -1 when unknown */
    int64_t working_ns;                 /* from its first device work to its last */
    bool has_gaps;
};

/* What NCCL's calls add up to. */
struct communication {
    uint64_t collectives, host_ns, device_ns;
};

/* All zeros is an empty one. */
struct ranks {
    VECTOR(struct rank *) all; /* after ranks_finish, those that wait least come first */
    struct map by_number;
    struct communication so_far;

    const struct rank *straggler; /* NULL if no rank stands out */
    enum waiting_place place;     /* where the ranks' waiting differs most */
    int64_t usual_waiting_ns;     /* there: the median of the other ranks, or -1 if ranks cannot be compared */
};

/* Call it when the process has just been added to the totals and the operations of the run. */
void ranks_add_process(struct ranks *ranks, const struct process *process, const struct call_counts *counts,
                       const struct devices *devices, const struct totals *totals, const struct ops *ops);
void ranks_finish(struct ranks *ranks);
void ranks_free(struct ranks *ranks);
