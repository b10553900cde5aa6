/* What the full path and the short one both do to a thread. */
#pragma once

#include "shim/bind/binding.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"

enum {
    SAME_STACK_DISTANCE = 1 << 20
};

static inline void set_busy(struct thread *thread, bool busy) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = busy;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* By a load of its own: one that takes in the neighbouring flags would stall behind the last call's store. */
static inline bool is_busy(const struct thread *thread) {
    return __atomic_load_n(&thread->busy, __ATOMIC_RELAXED);
}

static inline struct counter *counter_of(const struct lane *lane, const struct function *function) {
    return &lane->slot->counters[function->counter - 1];
}

_Static_assert(offsetof(struct thread, counters) == THREAD_COUNTERS, "frame.h");
_Static_assert(offsetof(struct thread, busy) == THREAD_BUSY, "frame.h");
_Static_assert(offsetof(struct thread, counted) == THREAD_COUNTED, "frame.h");
_Static_assert(offsetof(struct binding, function) == BINDING_FUNCTION, "frame.h");
_Static_assert(offsetof(struct binding, counter_offset) == BINDING_COUNTER, "frame.h");
_Static_assert(sizeof(struct binding) == 1 << BINDING_SIZE_BITS && !offsetof(struct binding, real), "frame.h");
_Static_assert(offsetof(struct file_header, paused) == HEADER_PAUSED && TRACE_OURS == OWNER_MARK_OURS, "frame.h");

/*
 * A counted call's frame leads to the one around it, and has a seal, since longjmp and exceptions leave no notice.
 *
 * Three of four calls of PyTorch's are idle queries such as cudaGetDevice, so for those `dispatch` does the work of
 * these two functions in assembly. It goes to the full path if the thread is busy or has no `counters`, after a fork
 * and in a pause. It ends in call_leave if the query returns anything but 0, or has been recorded meanwhile.
 */
static ALWAYS_INLINE void begin_counting(struct thread *thread, struct frame *frame, struct counter *counter) {
    counter->calls++;
    frame->recorded = false;
    frame->observer_state = (uintptr_t)thread->counted;
    frame->serial = ~(uintptr_t)frame;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->counted = frame;
}

static ALWAYS_INLINE void end_counting(struct thread *thread, const struct frame *frame) {
    thread->counted = (struct frame *)frame->observer_state;
}

/* Whether an open call's frame has not been overwritten, as it may be after a longjmp. */
static inline bool frame_is_intact(struct thread *thread, const struct open_call *call) {
    const void *function;
    return peek(&thread->readable, &function, &call->frame->function, sizeof function) && function == call->function;
}
