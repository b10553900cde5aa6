/*
 * Most calls of a long run are not timed, and leave no activity. Each gets one here, which lasts as long as its kind
 * did when it was last measured. It starts when its stream should be free: two calls of 5 ms each, made at 0 and at 1,
 * run from 0 and from 5.
 *
 * The clock checks these guesses both ways. If a wait for those two calls ends at 6, they were too long, and the next
 * ones shrink until the stream has had no more work than time. If it ends at 50, the device was busy until then.
 */
#pragma once

#include "tools/trace/event.h"
#include "tools/trace/process.h"

enum {
    ESTIMATED_STREAMS = 64
};

struct estimated_stream {
    uint64_t stream;
    int device, work_device; /* as the calls know it, and as the measurements do */
    uint32_t lane_plus_one;  /* for a thread's own stream */
    int64_t free_ns;         /* when its work should have ended */
    int64_t booked_ns;       /* the same, had no wait ever emptied it */
    int64_t guessed_ns;      /* the same, as it was taken to be at the last call */
    int64_t checked_ns;
    double scale;

    /* A queue holds only so much, so what was submitted a queue's length ago has ended, even with no wait. */
    uint32_t places; /* since the mark */
    bool is_long;    /* a mark has been passed since it was last empty */
    int64_t marked_free_ns, marked_booked_ns;

    /* One timed call, whose measured end will say how far behind the device is. */
    struct {
        bool is_set, has_passed_mark;
        uint32_t lane;
        uint64_t serial;
        int64_t later_ns; /* of the work after it */
        int64_t free_ns;  /* if that had had the stream to itself */
    } probe;

    bool has_guesses, has_collectives; /* since it was last empty */
};

struct estimates {
    int64_t *usual_ns; /* by kind->index. NULL if no call was left untimed */
    bool was_last;     /* the event's activity still holds an estimate */
    size_t stream_count, latest;
    struct estimated_stream streams[ESTIMATED_STREAMS];
};

void estimates_init(struct estimates *estimates, const struct process *process);
void estimates_free(struct estimates *estimates);

void estimates_add_activity(struct estimates *estimates, const struct activity *activity);

/* At the end of a call that has a kind. Fills in the event's `awaited`, and says whether also its `activity`. */
bool estimates_end_call(struct estimates *estimates, const struct call *call, struct trace_event *event);

/* What an untimed call of this kind is taken to have run, but for its call and its times. */
struct activity estimate_of_kind(const struct kind *kind);
