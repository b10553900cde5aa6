/* The latest collectives of each rank of each communicator. */
#pragma once

#include "tools/diagnose/inquiry.h"

enum {
    COLLECTIVE_HISTORY = 256
};

/* What must be equal in all ranks. */
struct collective {
    char function[24];
    int64_t count;
    int16_t type, operation, root;
    const struct stack *stack; /* or NULL. It may differ */
    uint64_t lines;            /* its stack_own_lines */
};

/* One rank's side of one communicator. */
struct member_log {
    const struct process *process;
    uint64_t group; /* equal in the ranks of a communicator: its size, and its place among those of that size */
    int64_t rank, size;
    uint64_t children;
    uint64_t count, known_from;
    bool has_gap, counted_dropped;
    struct map lines;                  /* of all its collectives, as a set */
    VECTOR(struct collective) history; /* a ring, by number */
};

/* All zeros is an empty one. */
struct collectives {
    VECTOR(struct member_log *) logs; /* of one process, or of a whole run */
    struct map by_handle;
    struct map whereabouts; /* of a run: a struct whereabouts for each process */
    bool lacks_members;     /* the size cap dropped a call that joined a communicator */
};

/* For a call of the NCCL family. */
void collectives_add_call(struct collectives *collectives, const struct inquiry *inquiry, const struct call *call);

/* Accounts for what the size cap dropped. */
void collectives_finish(struct collectives *collectives, const struct process *process);

/* Hands a finished process's over to the run's. */
void collectives_move(struct collectives *run, struct collectives *process);

void collectives_free(struct collectives *collectives);
