/* Chooses which work gets events, and estimates the rest from the calls like it: same function, site, shape and kernel.
 */
#pragma once

#include "shim/record/observer.h"
#include "shim/timing/activity.h"

struct stratum;

/* Of a call that is beginning. NULL if there are too many kinds to tell apart: such work is always timed. */
struct stratum *stratum_of(const struct call *call);

bool stratum_is_due(struct stratum *stratum);
void stratum_add_time(struct stratum *stratum, const struct activity_event *measured);

/* After a call that was not timed: writes its estimate. */
void stratum_estimate(const struct stratum *stratum, const struct call *call, void *stream);

/* After one that was, since later work on the stream waits for it. Accepts NULL. */
void stratum_occupy(const struct stratum *stratum, const struct call *call, void *stream);

/* The program has waited for this stream, or with NULL for all. */
void sampler_note_idle(void *stream);
