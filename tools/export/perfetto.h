/* Streams tracks and their events in Perfetto's native format. Any text may come from a trace. */
#pragma once

#include "tools/base/map.h"
#include "tools/base/text.h"

#include <stdio.h>

enum perfetto_event {
    PERFETTO_BEGIN = 1,
    PERFETTO_END,
    PERFETTO_INSTANT,
    PERFETTO_COUNTER,
};

struct perfetto {
    FILE *file;
    struct text bytes, new_names;
    size_t packet, event;                   /* where the open ones start */
    struct map event_names, argument_names; /* each is written once, and then referred to by its number */
    uint64_t last_track;
    uint8_t *used_ids;
    uint32_t last_spare_id;
};

void perfetto_init(struct perfetto *perfetto, FILE *file);
void perfetto_finish(struct perfetto *perfetto);

/* Perfetto merges processes and threads whose ids are equal, so an id that was used before becomes a spare one. */
uint32_t perfetto_unique_id(struct perfetto *perfetto, uint32_t id);

/* Each of these gives the new track's number. Perfetto shows tracks with one parent and one name as one. */
uint64_t perfetto_process_track(struct perfetto *perfetto, uint32_t pid, const char *name);
uint64_t perfetto_thread_track(struct perfetto *perfetto, uint32_t pid, uint32_t tid, const char *name);
uint64_t perfetto_track(struct perfetto *perfetto, uint64_t parent, const char *name);
uint64_t perfetto_bytes_track(struct perfetto *perfetto, uint64_t parent, const char *name);

/* An event is opened, given its arguments and arrows, and closed. */
void perfetto_open(struct perfetto *perfetto, enum perfetto_event type, uint64_t track, int64_t time_ns,
                   struct span name);
void perfetto_text(struct perfetto *perfetto, struct span name, struct span value);
void perfetto_number(struct perfetto *perfetto, const char *name, int64_t value);
void perfetto_flow(struct perfetto *perfetto, uint64_t flow); /* events with the same flow are joined by arrows */
void perfetto_close(struct perfetto *perfetto);

void perfetto_end_slice(struct perfetto *perfetto, uint64_t track, int64_t time_ns);
void perfetto_count(struct perfetto *perfetto, uint64_t track, int64_t time_ns, int64_t value);
