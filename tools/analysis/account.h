/* Where the time of one process's steps went, in parts that add up. With ANALYSE_TIME it is in its process_analysis. */
#pragma once

#include "tools/analysis/ops.h"
#include "tools/state/interval.h"
#include "tools/symbols/layers.h"

enum part {
    /* The device computes. */
    PART_FORWARD,
    PART_BACKWARD,
    PART_OPTIMIZER,
    PART_EVALUATION,
    PART_COMPUTE,
    /* It does only this. */
    PART_COMMUNICATION,
    PART_COPIES,
    /* It idles for this. */
    PART_INPUT,
    PART_CHECKPOINT,
    PART_COMPILING,
    PART_COLLECTING,
    PART_ALLOCATING,
    PART_LAUNCHING,
    PART_SYNCHRONISING,
    PART_DESCHEDULED,
    PART_HOST,
    /* The trace does not tell. */
    PART_UNKNOWN,
    TIME_PARTS,
};

/* What tells entries of one part and line apart. */
enum circumstance {
    BY_COLLECTIVE_CALL = 1, /* the device idles while the host is in one */
    IN_COPY = 2,            /* the host is in one that is more than a read of a few bytes */
    BEFORE_UPLOAD = 4,
    IN_ROUND_TRIP = 8, /* between a large copy to the host and one back, in one step */
    UNSAMPLED = 16,    /* the line is that of the work which came next */
    BEFORE_STEP = 32,
    WITHIN_DEVICE = 64, /* of a copy */
    FOR_HANDLE = 128,   /* what is allocated is a library's handle, a stream or the like */
};

struct time_entry {
    enum part part;
    unsigned circumstances;
    const struct site *site;            /* or NULL */
    const struct stack *stack;          /* the one with most of its time */
    const struct op *op;                /* of a collective, or NULL */
    const struct model_layer *function; /* the compiled one that computes, where phases are not known; or NULL */
    int64_t ns;

    /*
     * What the steps after the warm-up would be shorter by without it. A collective that the host is too slow to
     * follow holds nothing up, so that time is lost to the host's entry, which may so have more lost than it has.
     */
    int64_t lost_ns;
    uint64_t times; /* separate stalls among that */

    uint64_t pieces; /* of work, hidden or not, and their times */
    int64_t work_ns, shortest_ns;

    /* While it is being read. */
    int64_t stack_lead_ns;
    uint64_t last_stall;
    struct time_entry *launching;
};

/* All zeros is an empty one. */
struct account {
    VECTOR(struct time_entry *) entries;
    struct map by_key;
    struct interval when;
    int64_t steady_ns;            /* the length of that after the warm-up */
    int64_t kept_ns;              /* the part of that which the size cap did not drop */
    uint64_t steps, steady_steps; /* with none, it runs from the first work to the last */
    bool is_estimate;
};

const char *part_name(enum part part);

static inline bool entry_is_idle(const struct time_entry *entry) {
    return (entry->part >= PART_INPUT && entry->part != PART_UNKNOWN) || entry->circumstances & BY_COLLECTIVE_CALL;
}

/* Adds it if it is new. Past a bound, new lines share one without a line. */
struct time_entry *account_entry(struct account *account, enum part part, unsigned circumstances,
                                 const struct stack *stack, const struct op *op);

struct time_entry *account_entry_of_function(struct account *account, const struct stack *stack,
                                             const struct model_layer *function);

int64_t account_time(const struct account *account, enum part part);

/* Of the entries that have all of `with` and none of `without`. */
struct loss {
    int64_t ns;
    uint64_t times;
    const struct time_entry *top; /* NULL if there is none */
};
struct loss account_loss(const struct account *account, enum part part, unsigned with, unsigned without);

/* The bytes of its collectives each second, when they waited least for other ranks. Negative when unknown. */
double entry_bandwidth(const struct time_entry *entry);

void account_free(struct account *account);
