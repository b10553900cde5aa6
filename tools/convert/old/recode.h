/* Writes the lanes of an old trace in today's events. Each block stays one block, with its times. */
#pragma once

#include "tools/convert/old/kinds.h"

/* `kinds` is NULL unless the trace is capped. Returns how many calls the lanes' threads have made. */
uint64_t recode_lanes(struct snapshot *snapshot, struct writer *writer, struct old_kinds *kinds);
