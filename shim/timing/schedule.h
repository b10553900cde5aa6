/*
 * When CUPTI's windows open, once its first stretch is over.
 *
 * All of them draw on one allowance of records, which grows with the square root of the time: 90,000 after a minute,
 * 700,000 after an hour, and 9 million after a week. Half of it opens windows for no reason, which therefore come ever
 * more rarely. The rest, and a reserve, is for when something changes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From the weakest. */
enum window_reason {
    WINDOW_ROUTINE = 1,
    WINDOW_NEW_SIZES, /* of work that has been timed at other sizes */
    WINDOW_CHANGE,    /* new work, or another rate */
    WINDOW_NEVER,
};

/* The weakest reason that the allowance covers, with so many records used since the first stretch ended. */
enum window_reason schedule_affordable(uint64_t records, uint64_t elapsed_ns);

/*
 * Notices a change in the rate of calls. A steady job launches in bursts, but is never more than a step ahead of its
 * mean rate or behind it. So this adds up how far the job strays beyond a tenth, and waits for more than a step's
 * worth.
 */
struct pace {
    uint64_t since_ns, calls_before; /* the start of the last window */
    uint64_t seen_ns, calls_seen;
    double patience; /* in calls */
    double ahead, behind;

    /* The rate of a server, or on a busy machine, changes all the time and says nothing about the device. */
    uint64_t first_ns, deaf_ns; /* the second is how long after a window it is ignored */
};

void pace_begin_window(struct pace *pace, uint64_t calls, uint64_t now_ns);
void pace_end_window(struct pace *pace, uint64_t calls, uint64_t now_ns);
void pace_confirm_change(struct pace *pace);
bool pace_has_changed(struct pace *pace, uint64_t calls, uint64_t now_ns);
