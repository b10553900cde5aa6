/*
 * Which objects the trace cannot vouch for, at a call that was kept from inside the dropped period. Another thread may
 * have changed an object just before that call, and the carry lacks the change if a later one undid it.
 * Once the carry has had to forget calls, a setting from before the end of that period is in doubt afterwards too.
 */
#pragma once

#include "tools/state/dropped.h"
#include "tools/state/object.h"
#include "tools/trace/event.h"

struct doubts;

/* NULL if no call can be in doubt. */
struct doubts *doubts_new(struct process *process, const struct dropped *dropped);
void doubts_free(struct doubts *doubts);

/* Whether the object may have been in another state at this event. The first doubt reads the period ahead. */
bool doubts_cover(struct doubts *doubts, const struct object *object, const struct trace_event *event);

/* Counts the handles that were looked up in vain, so that a caller can tell whether a description is whole. */
void doubts_note_miss(struct doubts *doubts);
uint64_t doubts_misses(const struct doubts *doubts);

/* Whether allocations may have been live at this event that were both made and freed in the dropped part. */
bool doubts_cover_allocations(const struct doubts *doubts, const struct trace_event *event);

/* Whether calls were being dropped at that time. Accepts NULL. */
bool doubts_surround(const struct doubts *doubts, int64_t time_ns);
