/*
 * Passes over repeats without making calls of them, many times as fast. A repeat that has a duration changes no state,
 * so whoever wants only a window, or only some kinds, loses nothing by it. It still counts as kept.
 */
#pragma once

#include "tools/trace/cursor.h"
#include "tools/trace/estimates.h"
#include "tools/trace/kept.h"

/* All zeros passes over nothing. */
struct skim {
    const struct process *process;
    struct window window;
    int64_t since_ticks, after_ticks; /* the same, from the process's start */
    uint8_t *verdicts;                /* by row. NULL if it passes over nothing */
};

/* Outside the window, it wants only the calls that have one of the traits, and are not inside device work. */
void skim_init(struct skim *skim, const struct process *process, struct window window, uint64_t traits);
void skim_free(struct skim *skim);

/* Moves past those that come next, and gives their number. `is_outside` is that of the lane's outermost call. */
uint64_t skim_pass(const struct skim *skim, struct event_cursor *events, bool *is_outside, struct kept *kept,
                   const struct estimates *estimates);

/* What was reported before the window belongs to no call in it. A sampled time does bear on later estimates. */
static inline bool skim_passes_activity(const struct skim *skim, const struct event *event, int64_t time_ns) {
    return skim->verdicts && event->tag == EVENT_ACTIVITY && time_ns < skim->window.since_ns &&
           (event_number(event) == SOURCE_CUPTI || skim->window.since_ns > skim->window.until_ns);
}
