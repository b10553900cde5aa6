/* The C side of the trampoline: what happens before and after every intercepted call. */
#include "shim/bind/lazy.h"
#include "shim/bind/loads.h"
#include "shim/crash/crash.h"
#include "shim/crash/stacks.h"
#include "shim/device/device.h"
#include "shim/record/arguments.h"
#include "shim/record/file.h"
#include "shim/record/observer.h"
#include "shim/record/trace.h"
#include "shim/startup.h"

#include <errno.h>
#include <unwind.h>

/* An outermost call starts a new block early, so that its nested calls and its return seldom lie in another. */
enum {
    ROOM_FOR_NESTED_CALLS = 2048,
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

static inline void release_if_borrowed(struct thread *thread) {
    if (UNLIKELY(thread->ended) && !(thread->lane && thread->lane->depth))
        thread_release(thread);
}

RARELY_CALLED static void *pass_through(struct frame *frame, const struct binding *binding, bool is_lost) {
    if (is_lost)
        FETCH_ADD(trace_header->lost_calls, 1);
    frame->stack_bytes = FRAME_JUMP;
    return binding->lazy ? lazy_slot_original(binding->lazy) : binding->real;
}

/* A coroutine's stack may end just above its first frame. */
static inline uint64_t readable_stack_bytes(struct thread *thread, const struct frame *frame) {
    const char *arguments = (const char *)frame + FRAME_STACK_ARGUMENTS;
    uint64_t in_page = (0 - (uintptr_t)arguments) & ((1 << PEEK_PAGE_BITS) - 1);
    if (LIKELY(in_page >= FORWARDED_STACK_BYTES) || peek_is_readable(&thread->readable, arguments + in_page, 1))
        return FORWARDED_STACK_BYTES;
    return in_page;
}

/* longjmp leaves no notice. A frame that is overwritten, or is not above the new one on its stack, is gone. */
static bool has_been_left(struct thread *thread, const struct open_call *call, const struct frame *frame) {
    const void *function;
    if (!peek(&thread->readable, &function, &call->frame->function, sizeof function) || function != call->function)
        return true;
    return UNLIKELY((uintptr_t)frame - (uintptr_t)call->frame < SAME_STACK_DISTANCE) && !alternate_stack_is_in_use();
}

__attribute__((noinline)) static void close_abandoned_calls(struct thread *thread, const struct frame *frame) {
    struct lane *lane = thread->lane;
    while (lane->depth && has_been_left(thread, &lane->open[lane->depth - 1], frame))
        lane_unwind(lane, lane->depth - 1);
}

static ALWAYS_INLINE bool record_call(struct thread *thread, const struct function *function, struct frame *frame) {
    struct lane *lane = thread->lane;
    if (lane && lane->depth)
        close_abandoned_calls(thread, frame);
    size_t room = function->largest_event + (lane && lane->depth ? 0 : ROOM_FOR_NESTED_CALLS);
    if (UNLIKELY(!lane || !lane_has_room(lane, room))) {
        if (!thread_make_room(thread, room))
            return false;
        lane = thread->lane;
    }
    if (UNLIKELY(lane->depth == MAX_DEPTH))
        return false;
    uint8_t *arguments = lane_payload(lane), *end = arguments_put(arguments, function, frame, &thread->readable);
    uint64_t serial = lane->slot->serial;
    uint64_t ticks = clock_ticks();
    if (lane_is_due_upkeep(lane, ticks)) {
        lane_do_upkeep(lane);
        ticks = lane->upkeep_ticks;
    }
    lane_commit(lane, EVENT_CALL + function->id, end, ticks);
    lane->slot->serial = serial + 1;
    lane->open[lane->depth] = (struct open_call){frame, function, lane->ticks, serial, arguments, end};
    frame->serial = serial;
    frame->depth = lane->depth++;
    return true;
}

RARELY_CALLED static void note_pause(struct thread *thread, bool paused) {
    static bool noted;
    thread->paused = paused;
    if (EXCHANGE(noted, paused) == paused)
        return;
    int saved_errno = errno;
    struct note note = note_begin(NOTE(pause));
    note_number(&note, FIELD(pause, paused), paused);
    trace_note(&note);
    errno = saved_errno;
}

static ALWAYS_INLINE void *begin(struct thread *thread, const struct binding *binding, struct frame *frame) {
    const struct function *function = binding->function;
    frame->stack_bytes = readable_stack_bytes(thread, frame);
    if (UNLIKELY(function->stack_bytes > frame->stack_bytes))
        return pass_through(frame, binding, true);
    set_busy(thread, true);
    bool paused = __atomic_load_n(&trace_header->paused, __ATOMIC_RELAXED) != 0;
    if (UNLIKELY(paused != thread->paused))
        note_pause(thread, paused);
    bool wanted = function->recorded && !paused, recorded = LIKELY(wanted) && record_call(thread, function, frame);
    frame->function = function;
    frame->recorded = recorded;
    frame->observer_state = 0;
    if (UNLIKELY(wanted && !recorded))
        FETCH_ADD(trace_header->lost_calls, 1);
    if (function->observers)
        observers_before(&(struct call){thread, function, frame, recorded ? thread->lane : NULL, 0});
    else if (UNLIKELY(!recorded))
        frame->stack_bytes = FRAME_JUMP;
    set_busy(thread, false);
    return binding->real;
}

/* Tells what a query of the shim's leads to from what a signal handler does meanwhile. */
static bool comes_from_gpu_library(const struct frame *frame) {
    const struct module *caller = module_at(arch_return_address(frame));
    return caller && (caller->library || module_contains(caller, bindings));
}

RARELY_CALLED static void *begin_slowly(struct frame *frame, struct binding *binding) {
    if (*trace_owner_mark == TRACE_FORKED)
        shim_after_fork();
    crash_wait_for_other_thread();
    struct thread *thread = thread_get();
    if (thread && thread->querying && comes_from_gpu_library(frame))
        return pass_through(frame, binding, false);
    if (thread && thread->busy)
        thread = thread_borrow();
    if (!thread)
        return pass_through(frame, binding, true);

    struct query query = thread_begin_query(thread);
    void *resolved = binding->lazy ? lazy_slot_resolve(thread, binding->lazy) : NULL;
    if (binding->lazy)
        binding = binding_at(resolved);
    if (thread->needs_attention) {
        thread->needs_attention = false;
        trace_open();
        crash_protect_thread(thread);
        load_settle(thread);
    }
    if (binding && !LOAD(binding->function))
        binding_prepare(binding);
    thread_end_query(thread, query);

    frame->stack_bytes = FRAME_JUMP;
    if (binding)
        resolved = binding->function ? begin(thread, binding, frame) : pass_through(frame, binding, true);
    if (frame->stack_bytes == FRAME_JUMP)
        release_if_borrowed(thread);
    return resolved;
}

CALLED_FROM_ASSEMBLY void *call_enter(struct frame *frame, unsigned thunk) {
    struct binding *binding = &bindings[thunk];
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || is_busy(thread) || thread->needs_attention || *trace_owner_mark != TRACE_OURS ||
                 !LOAD(binding->function)))
        return begin_slowly(frame, binding);
    return begin(thread, binding, frame);
}

/* The lane, if the call is still open in it: a fork or a switch of threads may have come between. */
static inline struct lane *lane_of(const struct thread *thread, const struct frame *frame) {
    struct lane *lane = thread->lane;
    if (UNLIKELY(!frame->recorded || !lane || lane->depth <= frame->depth || lane->open[frame->depth].frame != frame))
        return NULL;
    if (UNLIKELY(lane->depth > frame->depth + 1))
        lane_unwind(lane, (unsigned)frame->depth + 1);
    return lane;
}

static inline void record_return(struct thread *thread, const struct frame *frame, uint64_t result, uint64_t ticks) {
    const struct function *function = frame->function;
    struct lane *lane = thread->lane;
    bool has_room = LIKELY(lane_has_room(lane, function->largest_event)) || lane_flush(lane);
    uint8_t *end = lane_payload(lane);
    if (result || function->outputs)
        end = varint_put(end, result);
    if (function->outputs && has_room && function_succeeded(function, result))
        end = arguments_put_outputs(end, function, frame, &thread->readable);
    lane_commit(lane, EVENT_RETURN, end, ticks);
    lane->depth--;
    if (lane_is_due_upkeep(lane, ticks))
        lane_do_upkeep(lane);
}

CALLED_FROM_ASSEMBLY void call_leave(struct frame *frame) {
    uint64_t ticks = clock_ticks();
    if (UNLIKELY(*trace_owner_mark == TRACE_FORKED))
        shim_after_fork();
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread))
        return;
    set_busy(thread, true);
    const struct function *function = frame->function;
    struct lane *lane = lane_of(thread, frame);
    uint64_t result = frame->result[0] & function->result_mask;
    if (function->observers)
        observers_after(&(struct call){thread, function, frame, lane, result});
    if (LIKELY(lane)) {
        record_return(thread, frame, result, ticks);
        if (UNLIKELY(function_failed(function, result)))
            device_note_failure(&(struct call){thread, function, frame, lane, result});
    }
    set_busy(thread, false);
    release_if_borrowed(thread);
}

/* The unwinder's context is of no use without linking to it, but the frame that it passes is the innermost call. */
CALLED_FROM_ASSEMBLY int call_unwinding(int version, int actions) {
    (void)version;
    struct thread *thread = thread_current;
    if ((actions & _UA_CLEANUP_PHASE) && thread && !thread->busy && thread->lane && thread->lane->depth) {
        set_busy(thread, true);
        lane_unwind(thread->lane, thread->lane->depth - 1);
        set_busy(thread, false);
    }
    return _URC_CONTINUE_UNWIND;
}
