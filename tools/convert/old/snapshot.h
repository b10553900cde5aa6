/* A snapshot of an old trace: its header and notes, where the events of each lane lie, and what the size cap summed. */
#pragma once

#include "tools/convert/old/header.h"
#include "tools/state/interval.h"
#include "tools/trace/process.h"

struct old_piece {
    const struct stream *stream;
    uint64_t offset;
    struct block *copy; /* in place of those, for one that a running process may soon overwrite */
};

struct old_lane {
    uint32_t number;
    bool is_carried; /* not a thread's lane, but calls that the size cap carried forward */
    VECTOR(struct old_piece) pieces;
    uint64_t next_sequence; /* after its last block in a stream */
    uint64_t sequence_after_head;
    struct block *buffer; /* its last piece, or NULL if its slot is missing */
};

struct snapshot {
    struct process process; /* with its file, catalog, clock and gaps, for the reader's model of objects */
    struct old_header header;
    struct retention retention;
    struct stream notes, head, ring, carry, archive;
    VECTOR(struct old_lane *) lanes; /* in the order that breaks ties in time */
    struct map lanes_by_number;
    VECTOR(struct block *) copies;
    size_t copied_bytes;
    uint64_t counted[OLD_LANE_COUNTERS];
    struct clock_pair latest; /* the newest of the header's and the lanes' */
    VECTOR(struct dropped_total) totals;
    VECTOR(struct dropped_work) work;
    VECTOR(struct series) series;
};

/* What cannot be read is noted in the damage of the snapshot's own file, which borrows the bytes of this one. */
struct snapshot *snapshot_open(const struct trace_file *file);
void snapshot_close(struct snapshot *snapshot);

/* Changes whenever a running process has recorded more. */
uint64_t snapshot_fingerprint(const struct trace_file *file);

/* Gives `scratch` or a copy that the snapshot holds, or NULL for a damaged piece. */
const struct block *snapshot_load(const struct old_piece *piece, struct block *scratch);

static inline bool snapshot_is_capped(const struct snapshot *snapshot) {
    return snapshot->retention.ring_start || snapshot->retention.dropped_calls;
}

static inline struct damage *snapshot_damage(struct snapshot *snapshot) {
    return &snapshot->process.file.damage;
}

static inline const struct function *snapshot_function(const struct snapshot *snapshot, uint64_t id) {
    return catalog_function(&snapshot->process.catalog, id);
}

/* From the first event that the size cap dropped to the last, over all lanes. */
static inline struct interval snapshot_dropped_period(const struct snapshot *snapshot) {
    return (struct interval){process_time(&snapshot->process, snapshot->retention.dropped_from_ticks),
                             process_time(&snapshot->process, snapshot->retention.dropped_until_ticks)};
}

static inline bool snapshot_was_dropping(const struct snapshot *snapshot, int64_t time_ns) {
    struct interval period = snapshot_dropped_period(snapshot);
    return time_ns > period.start_ns && time_ns < period.end_ns;
}
