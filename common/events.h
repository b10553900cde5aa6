/* Walks the events of one block or lane. */
#pragma once

#include "common/format.h"
#include "common/varint.h"

#include <stddef.h>

struct event {
    unsigned tag;
    uint64_t ticks;
    const uint8_t *payload;
    const uint8_t *end;
};

struct event_cursor {
    const uint8_t *next;
    const uint8_t *end;
    const uint8_t *next_time;
    const uint8_t *times;
    uint64_t ticks;
};

/* VARINT_MAX bytes must be readable after the body and before the times. */
static inline struct event_cursor events_open(const uint8_t *body, size_t body_size, const uint8_t *times,
                                              size_t times_size, uint64_t origin_ticks) {
    return (struct event_cursor){body, body + body_size, times + times_size, times, origin_ticks};
}

/* Fails at the end, and at a malformed event: `next` is then short of `end`. */
static inline bool events_next(struct event_cursor *cursor, struct event *event) {
    struct event_header header;
    size_t left = (size_t)(cursor->end - cursor->next);
    if (left < sizeof header || cursor->next_time <= cursor->times)
        return false;
    memcpy(&header, cursor->next, sizeof header);
    if (header.size > left - sizeof header)
        return false;
    uint64_t elapsed;
    cursor->next_time = varint_get_downward(cursor->next_time, &elapsed);
    event->tag = header.tag;
    event->ticks = cursor->ticks += elapsed;
    event->payload = cursor->next + sizeof header;
    event->end = cursor->next = event->payload + header.size;
    return true;
}
