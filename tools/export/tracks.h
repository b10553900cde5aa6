/* The tracks of one process on the timeline. Each is made when it is first needed. */
#pragma once

#include "tools/analysis/schedule.h"
#include "tools/export/perfetto.h"

/* Slices that may overlap without nesting are spread over several tracks of one name. */
struct shelf {
    VECTOR(struct shelf_track) tracks;
};

struct tracks {
    struct perfetto *perfetto;
    const struct process *process;
    uint32_t pid;
    uint64_t own; /* the process's */
    bool has_main_thread;
    struct map threads, streams, counters;
    struct shelf process_ranges;
};

/* The last value that a memory counter was given. */
struct counter_track {
    uint64_t track;
    int64_t value;
};

void tracks_init(struct tracks *tracks, struct perfetto *perfetto, const struct process *process);
void tracks_free(struct tracks *tracks);

uint64_t tracks_thread(struct tracks *tracks, uint32_t lane, uint32_t tid);

/* Ranges have tracks of their own, since they need not nest with calls. */
uint64_t tracks_thread_ranges(struct tracks *tracks, uint32_t lane, uint32_t tid);
uint64_t tracks_range(struct tracks *tracks, const struct nvtx_range *range);
uint64_t tracks_stream(struct tracks *tracks, const struct activity *activity, struct interval when);

/* `device` may be -1 for an unknown one, or PINNED_MEMORY. */
enum {
    PINNED_MEMORY = -2
};
struct counter_track *tracks_counter(struct tracks *tracks, int device);
