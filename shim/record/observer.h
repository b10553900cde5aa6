/* Code that looks at particular calls: for facts about devices, names of kernels, and pointers to swap. */
#pragma once

#include "shim/record/thread.h"

struct call {
    struct thread *thread;
    const struct function *function;
    struct frame *frame;
    struct lane *lane; /* NULL unless this call is being recorded */
    uint64_t result;   /* in `after` */
    bool is_repeat;
    uint64_t returned_ticks; /* in `after` */
};

/* The callbacks run as a query: calls that they make are not recorded. */
struct observer {
    const char *names;  /* globs, separated by spaces */
    uint64_t traits;    /* or any function with one of these */
    bool essential;     /* sees its functions even if they are filtered out or recording is paused */
    bool in_pauses;     /* sees those that a pause still records */
    bool skips_repeats; /* needs only the calls that take the full path */
    void (*before)(const struct call *call);
    void (*with_kind)(const struct call *call); /* on the full path, just before the call is counted and made */
    void (*after)(const struct call *call);
};

void observer_add(const struct observer *observer);

struct watchers observers_of(struct span name, uint64_t traits, bool recorded);
bool observers_need(struct span name, uint64_t traits);

void observers_before(const struct call *call);
void observers_with_kind(const struct call *call);
void observers_after(const struct call *call);

static inline uint64_t call_argument(const struct call *call, int parameter) {
    return function_argument(call->function, call->frame, parameter);
}

static inline void *call_pointer(const struct call *call, int parameter) {
    return (void *)call_argument(call, parameter);
}

/* The number that a pointer argument leads to, or the first word of a struct, or 0. */
uint64_t call_number_at(const struct call *call, int parameter);

/* The identity of the handle that an argument is, or leads to. */
uint64_t call_handle(const struct call *call, int parameter);

/* Needs `lane`. It holds until the thread's next call. */
static inline struct open_call *call_in_lane(const struct call *call) {
    return &call->lane->open[call->frame->depth];
}

/* Of a call on the full path, as its event has them. Returns their end. */
uint8_t *call_copy_arguments(const struct call *call, uint8_t *to);

static inline bool call_does(const struct call *call, uint64_t traits) {
    return call->function->traits & traits;
}
