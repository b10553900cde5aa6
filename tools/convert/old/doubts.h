/*
 * Which descriptors a capped trace cannot vouch for.
 *
 * The cap dropped whole blocks, so a quiet thread keeps calls from the time of a busy one's gap. Say the busy thread
 * set a shared descriptor to 8 x 8, the quiet one ran a convolution with it, and the busy one then set it to 4 x 4.
 * Only the last setter was carried, and so the events show the convolution with whatever the descriptor held before
 * both. Once the carry has had to forget calls, a setting from before the end of the gaps is in doubt afterwards too.
 */
#pragma once

#include "tools/convert/old/walk.h"
#include "tools/state/object.h"

struct doubts;

/* Reads the trace up to the end of what was dropped. */
struct doubts *doubts_open(struct snapshot *snapshot);
void doubts_close(struct doubts *doubts);

/* Whether the object may have been in another state when this call met it, at that time. */
bool doubts_cover(struct doubts *doubts, const struct object *object, const struct old_call *call, int64_t time_ns);
