/*
 * Has CUPTI time the first stretch of a run, and then short windows.
 *
 * Take a job of 1,000 launches a step. After 100 steps the first stretch ends: new calls are marked as untimed, and
 * once the records of the earlier ones are in, CUPTI is disabled and each kind gets its estimate. A few seconds later
 * the schedule opens a window, which lasts until each kind that matters has come three times. When evaluation begins,
 * its first launch is new, and waits a moment for a window of its own.
 */
#pragma once

#include "shim/timing/activity.h"

/*
 * Decides whether a call on the full path is timed, and how many repeats may follow. Gives a number of timed calls that
 * have all come since the last record: this one and the repeats before it, or fewer.
 */
uint64_t windows_take_call(struct lane *lane, struct open_call *call);

void windows_end_call(const struct open_call *call);

struct window_hooks {
    bool (*enable)(void), (*disable)(void); /* which fail if now is no time for that */
    void (*wake)(void);                     /* the thread that calls windows_advance */
    void (*first_stretch_is_over)(void);
};
void windows_start(const struct window_hooks *hooks);

/* For CUPTI's thread, after each flush. Gives the milliseconds until the next. */
uint64_t windows_advance(void);

/* After the last flush. */
void windows_finish(void);
