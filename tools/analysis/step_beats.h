/* Gives each piece of work, each wait and each mark the keys by which it is known when it comes again. */
#pragma once

#include "tools/frameworks/activity.h"
#include "tools/state/work.h"
#include "tools/trace/event.h"

/* The ways in which a piece of work can be the same as an earlier one. */
enum likeness {
    SAME_CALL,      /* its stack, function and kernel */
    SAME_VISIT,     /* it is the first of a series from one stack, which outlasts a change of kernels */
    SAME_OPTIMIZER, /* it is the first that one line's optimizer submits */
    SAME_MODEL,     /* it is the first in the model that one stack calls, after work or a wait outside */
    /* The next two only correct a loop that those have found. */
    SAME_BURST, /* as a visit, but a wait ends the series too */
    SAME_WAIT,  /* it is no work, but a wait from one stack */
    SAME_MARK,  /* the program has come to the place that --step-at names */
    LIKENESSES,
};

/* What a site's stack says. */
struct beat_origin {
    struct scope scope;
    const struct site *optimizer; /* the line that called its step(), or NULL */
    bool is_marked, starts_backward;
    bool is_of_a_helper; /* a thread that a framework started, as far as the stack shows */
};

/* Reads the events of a process, one after another. All zeros but `mark` is the start. */
struct beat_reader {
    const char *mark; /* as in step_mark.h, or NULL */
    struct {
        uint32_t site;
        bool has_rested;
        const struct beat_origin *origin; /* of its latest work or wait */
        const struct site *optimizer;     /* of its latest work */
    } lanes[64];
    struct map origins; /* by site */
    uint64_t position;  /* how much computing has been submitted */

    uint64_t lane_in_backward; /* that has called backward() and done nothing since, plus one */
    bool is_on_line;           /* the latest work or wait came from the marked line */
    struct {
        uint64_t id;
        uint32_t lane, depth;
    } range; /* the marked one, while it is open */
};

struct beat {
    uint64_t keys[LIKENESSES];        /* 0 where it has none */
    const struct beat_origin *origin; /* NULL for a range */
};

static inline uint64_t beat_mix(uint64_t key, uint64_t more) {
    key = (key ^ more) * 0x9e3779b97f4a7c15;
    return (key ^ key >> 29) | 1;
}

/* In positions. */
static inline uint64_t weight_of_work(uint64_t traits) {
    return traits & TRAIT_GRAPH_LAUNCH ? 100 : 1;
}

static inline bool call_is_beat(const struct call *call) {
    return call_traits(call) & TRAITS_DEVICE_WORK && !call->failed && !call->captured && !call->is_uncounted &&
           !call_is_inside(call, TRAITS_DEVICE_WORK);
}

static inline bool call_is_rest(const struct call *call) {
    return call_traits(call) & TRAIT_WAIT && !(call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_POLL)) && !call->depth &&
           !call->failed && !call->is_uncounted;
}

static inline bool beat_has(const struct beat *beat, uint64_t key) {
    bool has = false;
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
        has |= beat->keys[likeness] == key;
    return has;
}

static inline bool beat_reader_is_in_mark(const struct beat_reader *reader) {
    return reader->is_on_line || reader->range.depth || reader->range.id;
}

void beat_of_work(struct beat_reader *reader, const struct call *call, struct beat *beat);
void beat_of_rest(struct beat_reader *reader, const struct call *call, struct beat *beat);
bool beat_of_range(struct beat_reader *reader, const struct trace_event *event, struct beat *beat);

/* Takes any event, and says whether it is a beat. */
static inline bool beat_read(struct beat_reader *reader, const struct trace_event *event, struct beat *beat) {
    if (event->kind != TRACE_BEGIN)
        return reader->mark && beat_of_range(reader, event, beat);
    if (call_is_beat(event->call))
        beat_of_work(reader, event->call, beat);
    else if (call_is_rest(event->call))
        beat_of_rest(reader, event->call, beat);
    else
        return false;
    return true;
}

void beat_reader_free(struct beat_reader *reader);

uint64_t call_key(const struct call *call); /* SAME_CALL */
uint64_t burst_key(uint32_t site);
uint64_t model_key(const struct stack *caller);
uint64_t mark_key(void);
