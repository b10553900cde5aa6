/* Turns format 2's series into `progress` notes, which have the sums so far of what was kept and what was dropped. */
#pragma once

#include "tools/convert/old/walk.h"
#include "tools/convert/writer/writer.h"

struct old_progress {
    const struct snapshot *snapshot;
    struct writer *writer;
    uint64_t last_ticks, due_ticks; /* of the notes. UINT64_MAX is due after the last */
    uint64_t stride;
    uint64_t kept[SERIES_MEMORY], kept_work_ticks;
    double work_ticks_per_launch;
};

void old_progress_init(struct old_progress *progress, const struct snapshot *snapshot, struct writer *writer);

/* Takes every step of a walk, and then NULL. */
void old_progress_follow(struct old_progress *progress, const struct walk_step *step);
