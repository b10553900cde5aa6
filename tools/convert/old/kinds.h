/* The table of a capped trace: the rows of what was dropped, and kinds for the kept calls whose events may mislead. */
#pragma once

#include "tools/convert/old/sums.h"

struct old_kinds {
    struct snapshot *snapshot;
    struct rows rows;
    struct doubts *doubts;
    struct descriptors descriptors;
    struct map shapes;
    struct old_sums sums;
};

void old_kinds_init(struct old_kinds *kinds, struct snapshot *snapshot, struct writer *writer);

/* Takes every step of a walk. A call has its kind, if it is to have one, from its first step on. */
void old_kinds_follow(struct old_kinds *kinds, struct walk *walk, const struct walk_step *step);

/* For an activity as old_activity gives it, whose call may have been dropped. 0 if it needs none. */
uint32_t old_kinds_of_activity(struct old_kinds *kinds, const struct activity_event *activity, int64_t time_ns);

/* Writes the sums, once the walk has ended, and frees the rest. Returns the bounds that the table has reached. */
unsigned old_kinds_finish(struct old_kinds *kinds);
