/* What a process is doing now, read from the end of its trace. */
#pragma once

#include "tools/symbols/sites.h"
#include "tools/trace/call.h"
#include "tools/trace/run.h"

struct thread_glance {
    const struct process *process;
    uint32_t tid;
    bool in_flight;          /* else `function` is its last call */
    char *function;          /* the application's own call */
    char *innermost;         /* what that is in, or NULL */
    int64_t age_ns;          /* since the start of the call in flight, or else since the end of the last */
    const struct site *site; /* of the call in flight, or NULL */
};

struct process_glance {
    struct process *process;
    bool is_live; /* as far as is known: a process on another machine counts until it records an ending */
    bool is_paused, has_rates;
    uint64_t calls;
    double call_rate, launch_rate;  /* per second, lately */
    int64_t live_bytes, peak_bytes; /* on all its devices; -1 when unknown */
    bool memory_is_partial;
    int64_t step_ns;         /* lately; -1 when unknown */
    const struct site *site; /* where Python is, if it has made no call since it was last seen; or NULL */
};

/* All zeros is an empty one. It points into the runs that were added. */
struct glance {
    VECTOR(struct process_glance) processes;
    VECTOR(struct thread_glance) threads; /* of the live processes */
    size_t live_count;
    int64_t duration_ns;
    char *parts;          /* of the first process's recent steps, as in "backward 41%, input 21%"; or NULL */
    bool is_of_a_stretch; /* and not of the present */
};

void glance_add_run(struct glance *glance, const struct run *run);

/* The figures of each process's window, and no threads. It reads the whole trace. */
void glance_add_stretch(struct glance *glance, const struct run *run);

bool glance_counts_launch(const struct call *call);

/* Puts live processes first, by rank, and the oldest calls in flight first. */
void glance_finish(struct glance *glance);

/* Takes longer than the rest, so it does only the first few processes. */
void glance_add_steps(struct glance *glance);

/* Takes those of the first process that has steps. */
struct process_analysis;
void glance_add_parts(struct glance *glance, const struct process_analysis *result);
void glance_free(struct glance *glance);
