/* Writes the events of an imported process: a lane for each thread, and a last one for what the devices did. */
#pragma once

#include "tools/convert/import/arrange.h"

/* A tick is a nanosecond. They start here, since an activity's start of 0 is unknown. */
enum {
    FIRST_TICK = 1
};

/* Returns the number of calls that had no room. */
uint64_t lanes_write(const struct recording *recording, struct recorded_process *process,
                     const struct arrangement *arrangement, struct writer *writer);
