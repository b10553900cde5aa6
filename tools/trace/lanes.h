/* Where the events of each lane lie: its blocks in the streams and the outbox, and last what its buffer still holds. */
#pragma once

#include "tools/trace/latest.h"

struct piece {
    const struct stream *stream;
    uint64_t offset;
    const struct block *copy; /* in place of those, for one that was still in the outbox */
    uint64_t sequence, ticks; /* as in its origin */
    bool is_excerpt;          /* from the notes: one failure of a block that was dropped */
};

struct lane {
    uint32_t number;
    VECTOR(struct piece) pieces;
    uint64_t next_sequence; /* after its last block in a stream */
    struct block buffer;    /* a copy, with no storage if the lane's slot is missing */
    struct latest_calls latest;
};

struct lanes {
    VECTOR(struct lane) all;
    struct block outbox[OUTBOX_PLACES];
    size_t outbox_count;
    struct counter counters[LANE_COUNTERS]; /* of all lanes */
    struct clock_pair latest;               /* the newest of the lanes' */
    uint32_t *positions;                    /* in `all`, plus one, by lane number */
    size_t position_count;
};

/* In a running process the buffers must be copied before the header is read, and the streams after. */
void lanes_copy_buffers(struct lanes *lanes, struct trace_file *file);
void lanes_index(struct lanes *lanes, const struct streams *streams);
void lanes_free(struct lanes *lanes);

/* The calls that were recorded or counted, those that the size cap dropped included. */
uint64_t lanes_count_calls(const struct lanes *lanes);

/* Of a call that was read. */
static inline const struct lane *lanes_find(const struct lanes *lanes, uint32_t number) {
    return &lanes->all.items[lanes->positions[number] - 1];
}

static inline size_t lane_piece_count(const struct lane *lane) {
    return lane->pieces.count + (lane->buffer.storage != NULL);
}

/* Gives `scratch` or a copy that the lanes hold, or NULL for a damaged piece. */
const struct block *lane_load(const struct lane *lane, size_t piece, struct block *scratch);
