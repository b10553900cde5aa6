/* Collects what the device can still tell after a kernel has killed its context, before an abort loses it. */
#pragma once

#include "common/format.h"

#include <stdbool.h>

/* Takes any status of the driver, and acts on the first that means a dead context. Inside a query. */
void fault_collect(int status);

/* Whether a status of the driver's says that a fault has killed the context. */
bool fault_is_sticky(int status);

/* Timing sets it. It answers through fault_note_unfinished. */
extern void (*fault_ask_for_unfinished)(void);

bool fault_is_being_collected(void);

/* Work that had started and not ended then. */
void fault_note_unfinished(const struct activity_event *activity);
