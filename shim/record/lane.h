/* A thread's buffer in the trace file. Writing an event takes no lock and no system call until the lane is full. */
#pragma once

#include "common/block.h"
#include "common/varint.h"
#include "shim/base/clock.h"
#include "shim/record/function.h"
#include "shim/store/log.h"

/* What an event needs beyond its payload: its header, its time, and the slack of both. */
enum {
    EVENT_OVERHEAD = 32,
    /* Kept free, so that the open calls can end even when the lane cannot be emptied. */
    ROOM_FOR_ENDINGS = MAX_DEPTH * (VARINT_MAX + EVENT_OVERHEAD)
};

struct open_call {
    const struct frame *frame;
    const struct function *function;
    uint64_t ticks, serial, id;
    const uint8_t *arguments, *arguments_end;
    uint64_t shape; /* 0 unless it is an operation whose descriptors are known */
    uint32_t site;
    bool has_origin; /* an event has given the two above */
};

struct lane {
    struct lane_slot *slot;
    uint8_t *next, *next_time;
    bool is_closed;     /* an event was lost, so no call may follow in this block */
    bool is_paused;     /* its calls are recorded only for the state that they change */
    bool is_clock_held; /* a call has returned, so what is written about it takes no time */
    uint64_t ticks, upkeep_ticks, excused_until;
    uint64_t first_id, id_lead;     /* of this block's calls: the first, and how far ahead of their serials they are */
    uint64_t poll_key, poll_serial; /* the last call, if it was a poll that found its work unfinished */
    unsigned depth;
    uint32_t tid;
    int32_t device;
    struct open_call open[MAX_DEPTH];
    struct lane *next_idle, *next_of_all;
    struct packed_lane packed;
};

/* An idle lane or a new one, for the calling thread; NULL if there is no room in the trace. */
struct lane *lane_take(void);
void lane_give_back(struct lane *lane);

/* Moves the events to the log. Fails, and keeps them, if the log takes no more. */
bool lane_flush(struct lane *lane);
void lanes_flush_idle(void);
void lanes_after_fork(void);

void lane_do_upkeep(struct lane *lane);

/* Never inside a call, whose time it would add to. */
static inline bool lane_is_due_upkeep(const struct lane *lane, uint64_t ticks) {
    enum {
        UPKEEP_PERIOD = 1 << 22
    };
    return UNLIKELY(ticks - lane->upkeep_ticks >= UPKEEP_PERIOD) && !lane->depth;
}

static inline bool lane_has_room(const struct lane *lane, size_t size) {
    return lane->next_time - lane->next >= (ptrdiff_t)(size + EVENT_OVERHEAD + ROOM_FOR_ENDINGS) && !lane->is_closed;
}

/* Where the payload of the next event goes. */
static inline uint8_t *lane_payload(const struct lane *lane) {
    return lane->next + sizeof(struct event_header);
}

static inline void lane_commit(struct lane *lane, unsigned tag, uint8_t *payload_end, uint64_t ticks) {
    struct lane_slot *slot = lane->slot;
    struct event_header header = {(uint16_t)tag, (uint16_t)(payload_end - lane_payload(lane))};
    uint64_t elapsed = ticks - lane->ticks;
    /* The counters of two processors can differ a little. */
    if (UNLIKELY((int64_t)elapsed < 0))
        elapsed = 0;
    uint8_t *start = lane->next, *next_time = varint_put_downward(lane->next_time, elapsed);
    memcpy(start, &header, sizeof header);
    lane->ticks += elapsed;
    lane->next = payload_end;
    lane->next_time = next_time;
    uint64_t times_size = (uint64_t)(slot->bytes + sizeof slot->bytes - next_time);
    STORE(slot->committed, times_size << 32 | (uint64_t)(payload_end - slot->bytes));
}

/* An event of numbers and then text, outside the usual path. */
bool lane_event(struct lane *lane, enum event_tag tag, const uint64_t *numbers, size_t count, struct span text);
/* Says where the innermost call came from. */
void lane_set_origin(struct lane *lane, uint32_t site, uint64_t shape);

/* The time since then was the shim's, and no part of the open calls'. */
void lane_excuse(struct lane *lane, uint64_t since_ticks);

/* A fact about the innermost call, which is not worth a reading of the clock. */
static inline void lane_detail(struct lane *lane, enum event_tag tag, uint64_t number) {
    if (LIKELY(lane_has_room(lane, VARINT_MAX)) || lane_flush(lane))
        lane_commit(lane, tag, varint_put(lane_payload(lane), number), lane->ticks);
}

void lane_set_paused(struct lane *lane, bool paused);
void lane_set_device(struct lane *lane, int device);

/* Closes the open calls down to a depth, as calls that never returned. */
void lane_unwind(struct lane *lane, unsigned depth);
