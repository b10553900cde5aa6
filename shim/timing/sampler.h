/* Chooses which calls of a kind get events, within a fixed budget, and keeps the kind's estimate for the rest. */
#pragma once

#include "shim/timing/activity.h"

struct samples;

/* Of a call that is beginning, or NULL. */
struct samples *samples_of(const struct open_call *call);

/* Also says in `call` whether it is left to be estimated, and how many repeats may follow it untimed. */
bool samples_are_due(struct samples *samples, struct open_call *call);

/* Adds the new estimate to `measured`. */
void samples_add(struct samples *samples, struct activity_event *measured);

/* 0 if it is not known yet. */
uint64_t samples_usual_ns(const struct samples *samples);
