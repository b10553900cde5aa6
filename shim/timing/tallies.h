/* What CUPTI's windows have seen of each kind of work, and the estimates that follow from it. */
#pragma once

#include "shim/timing/activity.h"

/* On the full path. Gives the kind's timed calls since it was last there and this one, or 1 if records have come since.
 */
uint64_t tallies_add_call(struct kind_row *kind, uint64_t records_so_far);

/* A time that has gone into the totals of a piece of that kind. */
void tallies_add_time(struct kind_row *kind, struct kind_row *piece, uint64_t ns);

/* The rest is for CUPTI's thread. */
struct calls_so_far {
    uint64_t kinds, calls;
};
struct calls_so_far tallies_count(void);

void tallies_begin_window(void);

/* Whether each kind that matters has come a few times in this window, or is unlikely to within `most_calls`. */
bool tallies_have_recurred(uint64_t most_calls);

/*
 * From the records that have come. Graphs wait until all are in, since half a replay would spoil their counts. Says
 * whether the work since the window before would now be given another time.
 */
bool tallies_renew_estimates(bool are_all_in);

/* Says again what holds for the kinds in use, since the size cap may drop what was said before. */
void tallies_announce(void);
