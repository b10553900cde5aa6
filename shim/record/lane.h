/* A thread's buffer in the trace file. Writing an event takes no lock and no system call until the lane is full. */
#pragma once

#include "common/block.h"
#include "common/span.h"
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

struct marks {
    _Alignas(8) bool has_site;
    bool is_captured, may_be_captured;
    bool needs_timing; /* no call around it has seen to that */
    bool is_untimed;   /* its device work is left to be estimated */
    bool has_events;   /* around it, which time that work */
    bool is_awaited;   /* a window's records are not all in until it has returned */
    bool covers;       /* its timing or its capture stands for the calls inside it */
};

struct open_call {
    const struct frame *frame;
    const struct function *function;
    struct kind_row *kind; /* NULL for a function with a counter, in a pause, and until the observers have run */
    uint64_t ticks, serial;
    uint64_t excused;  /* ticks that were the shim's */
    uint64_t position; /* among the latest calls if it is a repeat, otherwise 0 */
    uint8_t *event;    /* of a repeat, while the lane's `stamp` is still this one */
    uint32_t stamp;
    uint32_t site, kernel_plus_one;
    uint32_t repeats_allowed; /* before its kind has to take the full path again */
    struct marks marks;

    /* A repeat gets these only from lane_complete_repeats. */
    uint64_t id;
    const uint8_t *arguments, *arguments_end;

    uint64_t arguments_key; /* on the full path */
};

enum {
    BODY_CLASSES = 3,
    LONGEST_PLAN = 1024,
    FOLLOWERS = 2048
};

struct lane {
    struct lane_slot *slot;
    uint8_t *next, *next_time;
    uint64_t ticks, upkeep_ticks;
    uint64_t first_id, id_lead; /* of this block's calls: the first, and how far ahead of their serials they are */
    uint64_t next_position;     /* among the latest calls */
    uint32_t next_follower;
    uint32_t stamp; /* changes with every event but a repeat */
    unsigned depth;
    uint32_t tid;
    int32_t device;
    bool is_closed;          /* an event was lost, so no call may follow in this block */
    bool is_paused;          /* its calls are recorded only for the state that they change */
    bool is_clock_held;      /* a call has returned, so what is written about it takes no time */
    uint8_t excerpt_percent; /* unless 0, its outermost call has failed, and is kept if the notes are less full */
    uint64_t excused_until;
    uint64_t poll_key, poll_serial; /* the last call, if it was a poll that found its work unfinished */
    size_t plan_size;               /* of the EVENT_PLAN of the call that is returning, which `plan` has */
    struct spare_bodies {
        struct body *first;
        unsigned count;
    } spare_bodies[BODY_CLASSES]; /* for objects.c */
    struct open_call open[MAX_DEPTH];
    uint8_t plan[LONGEST_PLAN];
    struct follower {
        uint64_t key;
        struct kind_row *kind;
    } followers[FOLLOWERS]; /* the kind that last came after one of each kind */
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

/* Roughly how many calls the process has recorded. */
uint64_t lane_calls_so_far(const struct lane *lane);
/* Copies the events of the outermost call, which has just ended, to where the size cap does not reach. */
void lane_keep_excerpt(struct lane *lane);

/* How full the notes may be. A new status matters more than a known one from a new line. */
enum excerpt_claim {
    EXCERPT_OF_NEW_LINE = 30,
    EXCERPT_OF_NEW_STATUS = 80,
};

static inline void lane_ask_for_excerpt(struct lane *lane, enum excerpt_claim claim) {
    lane->excerpt_percent = claim > lane->excerpt_percent ? claim : lane->excerpt_percent;
}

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
    lane->stamp++;
    lane->next = payload_end;
    lane->next_time = next_time;
    uint64_t times_size = (uint64_t)(slot->bytes + sizeof slot->bytes - next_time);
    STORE(slot->committed, times_size << 32 | (uint64_t)(payload_end - slot->bytes));
}

/* An event of numbers and then text, outside the usual path. */
bool lane_event(struct lane *lane, enum event_tag tag, const uint64_t *numbers, size_t count, struct span text);
/* The time since then was the shim's, and no part of the open calls'. */
void lane_excuse(struct lane *lane, uint64_t since_ticks);

/* A fact about the innermost call, which is not worth a reading of the clock. */
static inline void lane_detail(struct lane *lane, enum event_tag tag, uint64_t number) {
    if (LIKELY(lane_has_room(lane, VARINT_MAX)) || lane_flush(lane))
        lane_commit(lane, tag, varint_put(lane_payload(lane), number), lane->ticks);
}

static inline void lane_put_kind(struct lane *lane, const struct open_call *call) {
    lane_detail(lane, EVENT_KIND, 2 * (uint64_t)call->kind->header.number + call->marks.is_untimed);
}

static inline struct latest_call *lane_latest_at(const struct lane *lane, uint64_t position) {
    return (struct latest_call *)(lane->slot->latest_calls + position % LATEST_SIZE);
}

/* Whether later ones have left it whole. */
static inline bool lane_has_latest(const struct lane *lane, uint64_t position) {
    return lane->next_position - position <= LATEST_SIZE - LARGEST_LATEST;
}

/* Fills in what the short path has left out of the open calls, which it must before the lane is emptied. */
void lane_complete_repeats(struct lane *lane);

void lane_set_paused(struct lane *lane, bool paused);
void lane_set_device(struct lane *lane, int device);

/* Closes the open calls down to a depth, as calls that never returned. */
void lane_unwind(struct lane *lane, unsigned depth);
