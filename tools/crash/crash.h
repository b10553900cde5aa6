/*
 * How the processes of a run died.
 *
 * The results need no loaded process. Texts are NULL when unknown, and are not escaped unless they say so.
 */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/crash/kept_call.h"
#include "tools/symbols/backtrace.h"

enum crash_kind {
    CRASH_FAULT,  /* the shim caught a fatal signal */
    CRASH_KILLED, /* by a signal that the shim did not see, or in an unknown way: no backtrace, and no thread to blame
                   */
    CRASH_CALL,   /* no death: a call that was asked about */
};

struct python_frame {
    char *file, *function;
    int line; /* 0 when unknown */
};

struct crash {
    enum crash_kind kind;
    const struct process *process;
    int signal;   /* 0 when unknown */
    uint32_t tid; /* 0 when no thread is to blame */
    int64_t time_ns;
    struct note *note; /* a copy of the `crash` note, with `address`, `stack_overflow`, `exiting` and so on, or NULL */

    /* The application's own call, then those nested in it. After a kill, empty unless just one thread was in a call. */
    struct kept_calls in_flight;
    char *range;              /* the NVTX range that it is in */
    struct kept_calls others; /* in flight in other threads, nested ones included, by start */
    struct kept_calls recent; /* the thread's last finished calls, oldest first; after a kill, any thread's */

    struct backtrace backtrace;
    VECTOR(struct python_frame) python; /* innermost first */
    bool python_is_of_main_thread;      /* the crashed thread had no Python frames */

    struct libraries libraries;
    VECTOR(struct note *) devices; /* copies of the `device` notes */
    int64_t driver_version;        /* 1000 * major + 10 * minor, or -1 */
};

/* All zeros is an empty one. */
struct crashes {
    VECTOR(struct crash *) all; /* faults before kills, each by time */
    size_t recent_calls;        /* how many to keep; 0 for the default */
    struct symbols symbols;
    struct crash *current;
    int64_t recent_since_ns;
    uint64_t *next_serials; /* by lane */
};

/* Reads only the processes that died. */
void crashes_read(struct crashes *crashes, const struct run *run);

/* Adds a CRASH_CALL, with the call's backtrace if the trace has one. Fails if the run has no such call. */
bool crashes_read_call(struct crashes *crashes, const struct run *run, uint64_t id);
void crashes_free(struct crashes *crashes);

/* The application's call that the process died in, or NULL. */
static inline const struct kept_call *crash_call(const struct crash *crash) {
    return crash->in_flight.count ? crash->in_flight.items : NULL;
}

/* The innermost Python frame that lies outside installed packages and the standard library, or NULL. */
const struct python_frame *crash_script_frame(const struct crash *crash);
