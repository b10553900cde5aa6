/* The steps that a recording's own ranges mark. Without any, the reader looks for what repeats. */
#pragma once

#include "tools/convert/import/recording.h"
#include "tools/state/interval.h"

struct step_marks {
    VECTOR(struct interval) all;
    const char *basis; /* what a step is */
};

/* Once the calls have their work. `start_ns` is that of the recording. */
struct step_marks step_marks_find(const struct recording *recording, const struct recorded_process *process,
                                  int64_t start_ns);
