/* Who held one card at one moment. Each byte that was not free has one holder. */
#pragma once

#include "tools/analysis/ledger.h"
#include "tools/analysis/tensors.h"

struct analysis;
struct device;

/* All zeros is unknown. */
struct holders {
    VECTOR(struct held_tensors) all; /* the largest first; HOLDER_PROCESS has one for each site */
    enum ledger_moment moment;
    int64_t time_ns;
    int64_t own_bytes;               /* of this process */
    int64_t free_bytes, total_bytes; /* of the card, or -1 */
};

/* Another process of the run, on the same card. */
struct neighbour {
    const struct process *process;
    const struct device *device;
    int64_t bytes;
};

/* The largest first. `items` is released with free(). */
struct neighbours {
    struct neighbour *items;
    size_t count;
};

/*
 * The holders inside one process, which must be loaded. `failure` is the note that says what was free, or NULL. All
 * that lies outside the process is HOLDER_OTHERS, until holders_add_ranks.
 */
struct holders holders_at(const struct process *process, const struct device *device, enum ledger_moment moment,
                          const struct note *failure);

/* At the failure that the process did not get past, or else at the peak. */
struct holders holders_of_device(const struct process *process, const struct device *device);

/* These need every process to have been read. */
struct neighbours neighbours_at(const struct analysis *analysis, const struct process *process,
                                const struct device *device, int64_t time_ns);
void holders_add_ranks(struct holders *holders, struct neighbours neighbours);

/* The largest entry of one holder, or NULL. */
const struct held_tensors *holders_find(const struct holders *holders, unsigned holder);

/* The same for one card of one machine, whatever a process numbers it. */
uint64_t card_key(const struct process *process, const struct device *device);

/* The part of a stack that begins at the caller of its allocator. `asking` is a stack that the ledger may lack. */
const struct stack *allocators_caller(const struct ledger *ledger, const struct stack *asking);
