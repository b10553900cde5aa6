/* Chooses which calls of a kind get events, and keeps the kind's estimate for the rest. */
#pragma once

#include "shim/timing/activity.h"

struct samples;

/* Of a call that is beginning. NULL if its kind does not tell its size: such work is always timed. */
struct samples *samples_of(const struct open_call *call);

/* Also says in `call` whether it is left to be estimated, and how many repeats may follow it untimed. */
bool samples_are_due(struct samples *samples, struct open_call *call);

/* Adds the new estimate to `measured`. From one thread at a time. */
void samples_add(struct samples *samples, struct activity_event *measured);
