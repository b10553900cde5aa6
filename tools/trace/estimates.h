/*
 * Under sampled timing most calls are not timed, and leave no activity. Each gets one here, which lasts as long as its
 * kind's latest samples. It starts when its stream should be free: two calls of 5 ms each, made at 0 and at 1, run from
 * 0 and from 5. A wait shows that the stream is free, whatever the sum says.
 */
#pragma once

#include "tools/trace/event.h"
#include "tools/trace/process.h"

enum {
    ESTIMATED_STREAMS = 64
};

struct estimates {
    int64_t *usual_ns; /* by kind->index. NULL if no call was left untimed */
    struct {
        uint64_t stream;
        int64_t busy_until_ns;
    } streams[ESTIMATED_STREAMS];
};

void estimates_init(struct estimates *estimates, const struct process *process);
void estimates_free(struct estimates *estimates);

static inline void estimates_add_activity(struct estimates *estimates, const struct activity *activity) {
    if (activity->sampled && estimates->usual_ns)
        estimates->usual_ns[activity->sampled->index] = activity->usual_ns;
}

/* At the end of a call that has a kind. Says whether it has filled in an estimate. */
bool estimates_end_call(struct estimates *estimates, const struct call *call, struct activity *estimate);

/* What an untimed call of this kind is taken to have run, but for its call and its times. */
struct activity estimate_of_kind(const struct kind *kind);
