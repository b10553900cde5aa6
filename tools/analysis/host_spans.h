/*
 * What the host was doing whenever it was not just making one short call after another.
 *
 * A span is a wait, a long call, or a millisecond or more without any call. Samples of Python divide such a gap: with
 * one in the loader at 4 ms and one in torch.save at 8 ms of a gap of 10, the loader gets the first 4 and the
 * checkpoint the rest. Spans wait here until the device's times come, which say whether they cost anything.
 */
#pragma once

#include "tools/analysis/account.h"
#include "tools/analysis/memory.h"

struct host_span {
    struct interval when;
    const struct stack *stack;
    uint64_t stall;     /* the same for the spans of one gap */
    int64_t blocked_ns; /* by which the host would otherwise have been further ahead */
    enum part part;
    unsigned circumstances;
    bool is_held; /* by the device, if that works meanwhile: it is a wait, or a call that submits work */
};

/* For so long, at some time in `when`, a thread that feeds the GPU had no core. */
struct host_delay {
    struct interval when;
    int64_t ns;
};

/* Both lists are in order, and spans do not overlap. Whoever uses them moves the two `first` on. */
struct host_spans {
    VECTOR(struct host_span) all;
    VECTOR(struct host_delay) delays;
    size_t first, first_delay;

    const struct memory *memory;
    uint8_t *parts;          /* by function->index: what a long call of it is for */
    struct map usual_stacks; /* by the site of the work after a gap: where Python last was in one */
    struct map parts_by_stack;
    struct map device_copies;         /* the ids of calls that copy within a device, until their times come */
    VECTOR(struct host_span) samples; /* of the present gap */
    int64_t quiet_since_ns;
    uint64_t stalls, stalls_at_work; /* so far, and at the last work */
    uint64_t step_of_work;
    uint64_t step_of_download; /* plus one, if the last work was a large copy to the host */
    bool is_after_wait;        /* with no work since, but for copies to the host */
};

void host_spans_init(struct host_spans *spans, const struct memory *memory);

/* For the start of an outermost call. `step` is how many have begun. */
void host_spans_add_call(struct host_spans *spans, const struct call *call, uint64_t step);

/* For a sample or a delay. */
void host_spans_add_event(struct host_spans *spans, const struct trace_event *event);
void host_spans_end_gap(struct host_spans *spans, int64_t time_ns);

/* Drops what has been used. */
void host_spans_compact(struct host_spans *spans);
void host_spans_free(struct host_spans *spans);
