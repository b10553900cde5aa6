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

static inline struct repeat_event repeat_at(const uint8_t *event) {
    struct repeat_event repeat;
    memcpy(&repeat, event, sizeof repeat);
    return repeat;
}

/* For one whose tag is EVENT_REPEAT. */
static inline struct repeat_event event_repeat(const struct event *event) {
    return repeat_at(event->payload - sizeof(struct event_header));
}

/* VARINT_MAX bytes must be readable after the body and before the times. */
static inline struct event_cursor events_open(const uint8_t *body, size_t body_size, const uint8_t *times,
                                              size_t times_size, uint64_t origin_ticks) {
    return (struct event_cursor){body, body + body_size, times + times_size, times, origin_ticks};
}

/* Fails at the end, and at a malformed event: `next` is then short of `end`. */
static inline bool events_next(struct event_cursor *cursor, struct event *event) {
    struct event_header header;
    size_t left = (size_t)(cursor->end - cursor->next);
    if (left < sizeof header)
        return false;
    memcpy(&header, cursor->next, sizeof header);
    if (header.size > left - sizeof header)
        return false;
    uint64_t elapsed;
    if (header.tag == EVENT_REPEAT && header.size == sizeof(struct repeat_event) - sizeof header)
        elapsed = repeat_at(cursor->next).elapsed;
    else if (header.tag == EVENT_REPEAT || cursor->next_time <= cursor->times)
        return false;
    else
        cursor->next_time = varint_get_downward(cursor->next_time, &elapsed);
    event->tag = header.tag;
    event->ticks = cursor->ticks += elapsed;
    event->payload = cursor->next + sizeof header;
    event->end = cursor->next = event->payload + header.size;
    return true;
}
