/* Goes through the events of an old trace, all lanes merged by time, and keeps track of the calls that are open. */
#pragma once

#include "common/events.h"
#include "tools/convert/old/snapshot.h"
#include "tools/trace/call.h"

struct old_call {
    struct call call; /* its result, outputs and plan are there at its return, or after walk_look_ahead */
    uint64_t id, shape, start_ticks, upkeep_ticks;
    bool is_carried, is_paused, is_captured;
    bool is_resumed; /* its start was dropped */

    /* For a carried call that failed. */
    uint64_t own_lane_plus_one, own_serial, ticks;

    struct kind_row *kind; /* for the walk's user, and NULL at the start */
    uint8_t *storage;      /* of its payloads, once it has outlasted a block */
    bool is_all_stored;
};

static inline bool is_dropped_failure(const struct old_call *call) {
    return call && call->own_lane_plus_one && call->own_lane_plus_one <= MAX_LANES;
}

enum step_sort {
    STEP_NEW_BLOCK,
    STEP_CALL_BEGINS,   /* or is first heard of, by a resumed event */
    STEP_CALL_RESTATED, /* by a resumed event */
    STEP_CALL_RETURNS,
    STEP_CALL_IS_LOST, /* its end was dropped or damaged. It has no event */
    STEP_OTHER_EVENT,
    STEP_LANE_ENDS,
};

/* It holds until the next one is asked for. */
struct walk_step {
    enum step_sort sort;
    size_t lane; /* in the snapshot's lanes */
    struct event event;
    int64_t time_ns;
    struct old_call *call;      /* that it is about, or the innermost open one, or NULL */
    struct block_origin origin; /* of the current block; at the end of a lane, of the one that would come next */
    bool is_in_head;
};

struct walk;

struct walk *walk_open(struct snapshot *snapshot);
const struct walk_step *walk_next(struct walk *walk); /* NULL at the end */
void walk_close(struct walk *walk);

/* At the start of a call, takes in what the rest of its block says of it. */
void walk_look_ahead(struct walk *walk);

/* At a return: what the call took, without the shim's own work. */
static inline uint64_t old_call_ticks(const struct walk_step *step) {
    uint64_t ticks = step->event.ticks - step->call->start_ticks;
    return ticks > step->call->upkeep_ticks ? ticks - step->call->upkeep_ticks : 0;
}

static inline uint64_t event_take(struct event *event) {
    uint64_t number;
    varint_take(&event->payload, event->end, &number);
    return number;
}

/* It has its shape in place of a kind, and ends with `seen`. */
static inline struct activity_event old_activity(struct event event) {
    struct activity_event activity = {0};
    uint64_t numbers[offsetof(struct activity_event, piece) / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = event_take(&event);
    memcpy(&activity, numbers, sizeof numbers);
    return activity;
}
