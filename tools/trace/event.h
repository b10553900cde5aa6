/* What the reader delivers. An event and all that it points to hold until the next one is asked for. */
#pragma once

#include "tools/trace/call.h"

enum trace_event_kind {
    TRACE_BEGIN, /* of a call, which is already complete: its result and its end are known */
    TRACE_END,   /* every begin has one; those of calls in flight come last */
    TRACE_ACTIVITY,
    TRACE_RANGE_PUSH,
    TRACE_RANGE_POP,
    TRACE_RANGE_START,
    TRACE_RANGE_END,
    TRACE_MARK,
    TRACE_HOST,  /* a sample of where a Python program was while it made no call with a site */
    TRACE_DELAY, /* a thread that makes calls was ready to run, and had no core */
};

/* Work that a device finished. It arrives some time after the call that caused it. */
struct activity {
    enum activity_source source;
    enum activity_kind kind;
    int64_t lane; /* with `serial`, the call; -1 when unknown */
    uint64_t serial;
    int device; /* -1 when unknown */
    uint64_t stream;
    bool has_start;
    int64_t start_ns, duration_ns;
    int64_t kernel; /* for catalog_kernel, or -1 */
    uint64_t grid[3], block[3];
    uint64_t bytes;

    /* Of its call, which may have been dropped. */
    const struct function *function; /* or NULL */
    uint32_t site;                   /* for a kernel of a graph, where it was captured */
    const struct kind *call_kind;    /* or NULL */
    enum launch_seen seen;

    const struct kind *piece;   /* the row that has its time, or NULL */
    const struct kind *sampled; /* or NULL: the kind whose untimed calls take `usual_ns` from now on */
    int64_t usual_ns;
};

struct host_sample {
    uint32_t site;
    int64_t duration_ns;    /* that it stands for, up to the event's time */
    const struct kind *row; /* or NULL */
    uint64_t doing;         /* an enum host_doing_code, or 0 */
};

/* The call that ends was a wait for work that was not timed, so the device was busy until now, whatever was guessed. */
struct awaited {
    bool is_set, has_collectives;
    int device;
    int64_t since_ns; /* the end of the guesses, or the start of the wait */
};

struct trace_event {
    enum trace_event_kind kind;
    int64_t time_ns;
    uint32_t lane, tid;
    const struct call *call; /* that begins or ends; for the other kinds the innermost open one, or NULL */
    struct awaited awaited;  /* at a TRACE_END */
    struct activity activity;
    struct host_sample host;
    struct {
        int64_t ns, period_ns; /* it ended within so long before the event */
    } delay;
    struct span text; /* of an NVTX range or mark */
    uint64_t range_id;
};

struct event;
struct process;

/* Decodes an activity, a sample or an NVTX event. Fails for any other. */
bool trace_event_decode(struct trace_event *decoded, const struct event *event, const struct process *process);

/* What a row's times belong to, without those times. */
struct activity activity_of_piece(const struct kind *piece);

/* The wait that ends, as work of no call. */
struct activity activity_awaited(const struct trace_event *event);
