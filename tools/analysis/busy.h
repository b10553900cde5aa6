/* How much of the time one device worked for one process, and when it did not. All zeros is an empty one. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/state/interval.h"
#include "tools/symbols/sites.h"
#include "tools/trace/event.h"
#include "tools/trace/process.h"

enum {
    SHOWN_GAPS = 5,
    KEPT_GAPS = 32, /* while it is unknown which belong to the start-up */
};

/* What the process did meanwhile. idle.h finds it out. */
struct host_doing {
    bool is_known;
    uint64_t calls;          /* outermost ones, of all threads */
    int64_t in_calls_ns;     /* with at least one thread in a GPU call */
    char function[64];       /* the one that took most of that, or empty */
    int64_t function_ns;     /* all threads added up */
    uint64_t call_id;        /* its longest call */
    const struct site *site; /* where Python was for longest between calls, or NULL */
    int64_t site_ns;
};

struct idle_gap {
    struct interval when;
    struct host_doing host;
};

struct busy {
    enum activity_source source; /* SOURCE_NONE if nothing was timed, and then the rest is unknown */
    uint64_t activities;
    int64_t busy_ns;                 /* within the span; overlapping work counts once, if start times are known */
    int64_t span_ns;                 /* from the first timed work to the last, without what the size cap dropped */
    bool is_upper_bound;             /* some work has no start time, so it may overlap */
    bool is_partial;                 /* times were lost, so a gap may not be one */
    struct idle_gap gaps[KEPT_GAPS]; /* the longest first; only between work with start times */
    size_t gap_count;

    /* While it is being read. Records arrive out of order, so they wait here. */
    VECTOR(struct interval) pending;
    struct interval span, dropped;
    int64_t settled_ns;
    bool has_settled;
};

/* `submitted_ns` is when its call began, or -1, and `seen_ns` when it was recorded. They stand in for a start time. */
void busy_add(struct busy *busy, const struct process *process, const struct activity *activity, int64_t submitted_ns,
              int64_t seen_ns);

/* A gap that starts before `start_up_end_ns` is none. */
void busy_finish(struct busy *busy, int64_t start_up_end_ns);
