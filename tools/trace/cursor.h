/* A position in the events of one lane, which runs on from piece to piece. For reader.c and lookahead.c. */
#pragma once

#include "common/events.h"
#include "tools/trace/call.h"
#include "tools/trace/process.h"

struct cursor {
    struct event_cursor events;
    const struct lane *lane;
    size_t next_piece;
    struct block_origin origin; /* of the current piece */
    bool started, is_in_excerpt;
    bool after_gap; /* events are missing before the current piece, or after the last */
};

/* Moves to the next readable piece, which it loads into `storage`. Fails at the end of the lane. */
bool cursor_next_piece(struct cursor *cursor, struct block *storage, struct damage *damage);

/* A call that is open at the start of a piece. */
struct resumed_call {
    uint64_t function, start_ticks, serial, id;
    const uint8_t *arguments;
};

struct resumed_call resumed_call_decode(const struct event *event);

static inline struct payload event_payload(const struct event *event) {
    return (struct payload){event->payload, (size_t)(event->end - event->payload)};
}

/* The first of its payload. */
static inline uint64_t event_number(const struct event *event) {
    struct payload payload = event_payload(event);
    return payload_take(&payload);
}

static inline int device_decode(const struct event *event) {
    uint64_t device_plus_one = event_number(event);
    return device_plus_one <= INT32_MAX ? (int)device_plus_one - 1 : -1;
}
