/*
 * Fills in the account, by going once through the time of the steps.
 *
 * Device work comes in the order of its starts. Between one start and the next, time goes to computing while any lasts,
 * else to a collective, else to a copy. The rest is idle, and goes to the host's span at that time. Where there is none
 * the host was launching, except that a wait answers for as much idle time after it as it blocked: had the host not
 * stood still for 5 ms, it would have been 5 ms further ahead.
 */
#pragma once

#include "tools/analysis/host_spans.h"
#include "tools/analysis/kernel_tracker.h"

enum {
    SORTS_OF_WORK = 3 /* computing, collectives and copies, in that order */
};

struct account_tracker {
    struct account *account; /* NULL if none is wanted */
    const struct process *process;
    struct host_spans spans;
    size_t spans_to_tidy_at;
    struct interval unknown[2]; /* dropped, and paused */
    bool has_begun, has_times;
    int64_t now_ns, end_ns, steady_from_ns;
    struct running {
        struct time_entry *entry;
        int64_t until_ns;
    } running[SORTS_OF_WORK];
    VECTOR(struct doubtful_loss {
        struct time_entry *entry;
        int64_t ns;
    })
    doubtful;              /* the host's, while a collective or a copy has been running */
    struct host_span wait; /* the latest, with what is left of its blocking */
    struct {
        uint32_t site;
        struct time_entry *entry;
    } recent[1024]; /* of computing */
};

void account_tracker_init(struct account_tracker *tracker, struct account *account, const struct memory *memory);

/* Only the first call counts. An end of INT64_MAX is left to account_tracker_finish. */
void account_tracker_begin(struct account_tracker *tracker, struct interval when);

struct time_entry *account_tracker_entry(struct account_tracker *tracker, const struct activity *activity,
                                         const struct attribution *attribution);

/* In the order of their starts. `submitted_ns` is INT64_MIN if the call is unknown. */
void account_tracker_add_work(struct account_tracker *tracker, struct time_entry *entry, struct interval when,
                              int64_t submitted_ns);

/* Keeps the host's spans from piling up while no device times come. */
void account_tracker_catch_up(struct account_tracker *tracker);

/* An end of INT64_MAX is that of the last work. Frees the tracker. */
void account_tracker_finish(struct account_tracker *tracker, int64_t end_ns);
