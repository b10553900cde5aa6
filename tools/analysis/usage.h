/* How much of one kind of memory a process held over time. */
#pragma once

#include "tools/analysis/ledger.h"
#include "tools/libraries/cuda/cuda.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    TIMELINE_POINTS = 128,
    LARGEST_ALLOCATIONS = 10,
};

struct stack;

struct allocation {
    uint64_t address; /* or the handle of an array or of virtual memory */
    int64_t bytes;    /* -1 when unknown, as for an array */
    enum allocation_kind kind;
    int device;
    uint64_t serial;           /* among the allocations of its process */
    const struct stack *stack; /* or NULL */
    uint64_t call_id;          /* 0 if the size cap dropped the call */
    int64_t start_ns, end_ns;
    bool is_live;
    char function[32];
};

/* The most that was held in each of TIMELINE_POINTS steps. The step doubles whenever they run out. */
struct timeline {
    int64_t start_ns, step_ns;
    size_t count;
    int64_t bytes[TIMELINE_POINTS];
};

/* All zeros is unused. */
struct usage {
    int64_t live_bytes, peak_bytes, peak_ns;
    uint64_t allocations, live_allocations;
    uint64_t unsized;                  /* allocations whose size is unknown, and in no figure */
    VECTOR(struct allocation) largest; /* the largest first */
    struct timeline *timeline;
    struct ledger ledger;
};

void usage_start(struct usage *usage, int64_t process_start_ns);
void usage_add(struct usage *usage, const struct allocation *allocation, int64_t process_start_ns);
void usage_remove(struct usage *usage, const struct allocation *allocation);

/* The most that was held in the step of the timeline that this time lies in. */
int64_t usage_at(const struct usage *usage, int64_t time_ns);

/* Forgets the past, but not what is still held. */
void usage_restart(struct usage *usage, int64_t time_ns);

/* Carries the timeline on to the end of the process. */
void usage_finish(struct usage *usage, int64_t end_ns);
void usage_free(struct usage *usage);
