/*
 * Goes forwards through one thread's time, and knows what the thread was inside of.
 *
 * Functions, operators and ranges each nest among themselves, but not with one another: a range opens inside
 * `__enter__`, and outlasts it. So each sort has a stack of its own.
 */
#pragma once

#include "tools/convert/import/frames.h"
#include "tools/trace/limits.h"

struct open_scope {
    struct recorded_scope *scope;
    uint32_t frame; /* once it has been asked for */
    uint32_t backward_sequence_plus_one;
    bool is_backward;
};

struct sweep {
    struct frames *frames;
    struct map
        *forward_frames; /* if not NULL, gets the frame of each forward operator by its sequence number, plus 1 */
    struct recorded_scope *next, *end;
    struct scope_stack {
        size_t depth;
        struct open_scope items[LIMIT_STACK_DEPTH - 1];
    } functions, operators, ranges;
};

/* The process's scopes must be in the order of their threads and starts. */
void sweep_start(struct sweep *sweep, struct frames *frames, const struct recorded_process *process, uint16_t thread);
void sweep_advance(struct sweep *sweep, int64_t time_ns);

/* By Python's stack, or where the recording has none by the open ranges. */
uint32_t sweep_frame(struct sweep *sweep);

/* The innermost, or NULL. */
static inline const struct open_scope *sweep_operator(const struct sweep *sweep) {
    return sweep->operators.depth ? &sweep->operators.items[sweep->operators.depth - 1] : NULL;
}
