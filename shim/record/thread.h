/* What the shim keeps for each thread. Static TLS is scarce, so little more than a pointer lives there. */
#pragma once

#include "shim/base/lock.h"
#include "shim/base/peek.h"
#include "shim/base/text.h"
#include "shim/record/lane.h"

/* Each part of the shim that keeps state of its own has a slot. */
enum thread_slot {
    THREAD_LOADER,
    THREAD_SIGNALS,
    THREAD_DEVICE,
    THREAD_SLOTS
};
enum {
    THREAD_SLOT_SIZE = 512
};

struct thread {
    struct lane *lane;
    struct lane *short_lane;  /* the same, while its calls may take the short path. Otherwise NULL */
    struct counter *counters; /* the lane's, while its idle queries need no more than a count. Otherwise NULL */
    bool busy;                /* inside the shim, so the lane may be half written */
    bool querying;            /* making the shim's own calls, so what they call in turn is passed through */
    bool needs_attention;     /* before its next call */
    bool ended;               /* its destructors have run, so the state goes back after each call */
    bool paused;
    struct frame *counted;    /* the innermost call that is being counted, not recorded */
    unsigned range_depth;     /* of NVTX */
    uint32_t function_site;   /* of the compiled function that it runs, or 0 */
    uint64_t recorded_ranges; /* a bit for each open one, the innermost lowest */
    uint64_t retry_after;     /* calls to lose before asking for room again */
    uint64_t retry_ns;        /* or when to ask, if that comes first */
    struct thread *next_idle, *interrupted;
    _Alignas(16) char slots[THREAD_SLOTS][THREAD_SLOT_SIZE];
    struct peek_cache readable;
};

extern __thread struct thread *thread_current;

/* Of the calling thread. */
static inline void thread_ask_attention(struct thread *thread) {
    thread->needs_attention = true;
    thread->short_lane = NULL;
    thread->counters = NULL;
}

/* `on_end` releases what the slots hold. */
void threads_start(void (*on_end)(struct thread *thread));

/* Makes the calling thread's state if need be. NULL if memory has run out. */
struct thread *thread_get(void);

/* A second state, for a call from a signal handler that has interrupted the shim. It counts as ended. */
struct thread *thread_borrow(void);

/* Gives up the state of a thread that has ended. */
void thread_release(struct thread *thread);

/* Makes room for an event, taking a lane or flushing as needed. */
bool thread_make_room(struct thread *thread, size_t size);

/* Brackets the shim's own calls into the GPU libraries, which stay out of the trace and leave errno alone. */
struct query {
    int saved_errno;
    bool was_busy, was_querying;
};
struct query thread_begin_query(struct thread *thread);
void thread_end_query(struct thread *thread, struct query query);

void threads_after_fork(void);
