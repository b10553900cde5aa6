/* The full path: what happens before and after a call that is recorded with all its arguments, or only counted. */
#include "shim/call.h"
#include "shim/base/hash.h"
#include "shim/bind/lazy.h"
#include "shim/bind/loads.h"
#include "shim/crash/crash.h"
#include "shim/device/device.h"
#include "shim/entries.h"
#include "shim/process/trace.h"
#include "shim/record/observer.h"
#include "shim/startup.h"
#include "shim/store/file.h"

#include <errno.h>
#include <unwind.h>

/* One poll in this many ticks is recorded, which shows that the thread is still waiting. */
enum {
    POLL_PERIOD = 1 << 22
};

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

static bool is_being_counted(struct thread *thread, const struct frame *frame, const void *stack_pointer) {
    uint64_t seal;
    return (uintptr_t)frame - (uintptr_t)stack_pointer < SAME_STACK_DISTANCE &&
           peek(&thread->readable, &seal, &frame->serial, sizeof seal) && seal == ~(uintptr_t)frame;
}

/*
 * A counted call is recorded after all if it fails, crashes or leads to a recorded one. After a longjmp a new frame can
 * lie where a counted one did, so a call around a frame is looked for only above it.
 */
RARELY_CALLED static void record_counted(struct thread *thread, struct frame *frame, const void *stack_pointer) {
    thread->counted = NULL;
    if (!frame || !thread->lane || !is_being_counted(thread, frame, stack_pointer))
        return;
    record_counted(thread, (struct frame *)frame->observer_state, frame + 1);
    if (((const struct function *)frame->function)->way == WAY_SETTER && lane_has_latest(thread->lane, frame->depth))
        lane_latest_at(thread->lane, frame->depth)->state = LATEST_VOID;
    frame->serial = frame->observer_state = 0;
    frame->recorded = record_call(thread, frame, false);
}

void call_record_crash(const void *stack_pointer) {
    struct thread *thread = thread_current;
    if (!thread || thread->busy)
        return;
    record_counted(thread, thread->counted, stack_pointer);
    struct lane *lane = thread->lane;
    if (lane && lane->depth && events_may_lack_setters() && frame_is_intact(thread, &lane->open[lane->depth - 1]))
        objects_show(lane, &lane->open[lane->depth - 1]);
}

static uint64_t poll_key(const struct frame *frame) {
    return hash_mix((uintptr_t)frame->function, frame->integers[0]);
}

static inline bool may_count(struct thread *thread, const struct frame *frame) {
    const struct function *function = frame->function;
    if (!(function->traits & (TRAIT_IDLE | TRAIT_POLL)) || (!thread->lane && !thread_make_room(thread, 0)))
        return false;
    const struct lane *lane = thread->lane;
    return function->traits & TRAIT_IDLE || thread->counted ||
           (lane->poll_serial == lane->slot->serial && lane->poll_key == poll_key(frame) &&
            clock_ticks() - lane->ticks < POLL_PERIOD);
}

RARELY_CALLED static void note_pause(struct thread *thread, bool paused) {
    static bool noted;
    thread->paused = paused;
    thread->short_lane = NULL;
    if (EXCHANGE(noted, paused) == paused)
        return;
    int saved_errno = errno;
    struct note note = note_begin(NOTE(pause));
    note_number(&note, FIELD(pause, paused), paused);
    trace_note(&note);
    errno = saved_errno;
}

/* Lets the thread's later calls, and those through this thunk, try the short path. */
static inline void offer_short_path(struct thread *thread, const struct binding *binding) {
    struct lane *lane = thread->lane;
    if (!LOAD(trace_header->short_ticks)) {
        if (!kinds_are_in_use(lane))
            return;
        STORE(trace_header->short_ticks, lane->ticks);
    }
    thread->short_lane = lane->is_paused || thread->paused || thread->ended || thread->needs_attention ? NULL : lane;
    binding_open_short_path(binding);
}

static ALWAYS_INLINE void *begin(struct thread *thread, const struct binding *binding, struct frame *frame) {
    const struct function *function = binding->function;
    __builtin_prefetch(function);
    __builtin_prefetch(function->key_steps);
    __builtin_prefetch(function->key_steps + 2);
    frame->stack_bytes = readable_stack_bytes(thread, frame);
    if (UNLIKELY(function->stack_bytes > frame->stack_bytes))
        return pass_through(frame, binding, true);
    set_busy(thread, true);
    bool paused = __atomic_load_n(&trace_header->paused, __ATOMIC_RELAXED) != 0;
    if (UNLIKELY(paused != thread->paused))
        note_pause(thread, paused);
    frame->function = function;
    frame->is_short = false;
    if (UNLIKELY(function->counter) && !paused && may_count(thread, frame)) {
        begin_counting(thread, frame, counter_of(thread->lane, function));
        thread->counters = thread->ended || thread->needs_attention ? NULL : thread->lane->slot->counters;
        set_busy(thread, false);
        return binding->real;
    }

    bool wanted = function->recorded && (LIKELY(!paused) || function->changes_state);
    if (UNLIKELY(thread->counted) && wanted)
        record_counted(thread, thread->counted, frame + 1);
    bool recorded = LIKELY(wanted) && record_call(thread, frame, paused);
    frame->recorded = recorded;
    frame->observer_state = 0;
    if (UNLIKELY(wanted && !recorded))
        FETCH_ADD(trace_header->lost_calls, 1);
    struct call call = {thread, function, frame, recorded ? thread->lane : NULL, 0, false, 0};
    if (function->follows_objects)
        objects_begin_call(&call);
    if (function->observers)
        observers_before(&call);
    else if (UNLIKELY(!recorded))
        frame->stack_bytes = FRAME_JUMP;
    if (LIKELY(recorded)) {
        count_call(&call);
        offer_short_path(thread, binding);
    }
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
    if (binding && !LOAD(binding->function)) {
        binding_prepare(binding);
        device_before_first_call(binding->function);
    }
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
    if (UNLIKELY(!thread || is_busy(thread) || thread->needs_attention || !trace_is_live() || !LOAD(binding->function)))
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

/* Of a counted call that has returned. A setter comes here only if the short path could not end it. */
static inline bool needs_a_record(const struct function *function, uint64_t result) {
    return function->traits & TRAIT_POLL ? (int64_t)result != function->not_ready
                                         : function->way == WAY_SETTER || function_failed(function, result);
}

static inline void end_recorded(struct call *call, uint64_t ticks) {
    struct lane *lane = call->lane;
    bool has_failed = UNLIKELY(call->result) && function_failed(call->function, call->result);
    if (UNLIKELY(call->is_repeat = call_in_lane(call)->position != 0))
        lane_complete_repeats(lane);
    lane->is_clock_held = true;
    if (has_failed)
        device_note_reason(call);
    if (call->function->observers)
        observers_after(call);
    record_return(call, ticks);
    lane->is_clock_held = false;
    if (UNLIKELY(call->result) && call_does(call, TRAIT_POLL)) {
        lane->poll_key = poll_key(call->frame);
        lane->poll_serial = lane->slot->serial;
    }
    if (UNLIKELY(lane->excerpt_percent) && !lane->depth)
        lane_keep_excerpt(lane);
    if (has_failed)
        device_note_failure(call);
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
    uint64_t result = frame->result[0] & function->result_mask;
    if (UNLIKELY(thread->counted == frame)) {
        if (needs_a_record(function, result))
            record_counted(thread, frame, frame);
        else
            end_counting(thread, frame);
    }
    struct call call = {thread, function, frame, lane_of(thread, frame), result, false, ticks};
    if (LIKELY(call.lane))
        end_recorded(&call, ticks);
    else if (function->observers && !frame->is_short)
        observers_after(&call);
    set_busy(thread, false);
    release_if_borrowed(thread);
}

/* The unwinder's context is of no use without linking to it, but the frame that it passes is the innermost call. */
CALLED_FROM_ASSEMBLY int call_unwinding(int version, int actions) {
    (void)version;
    struct thread *thread = thread_current;
    if ((actions & _UA_CLEANUP_PHASE) && thread && thread->counted)
        thread->counted = NULL;
    else if ((actions & _UA_CLEANUP_PHASE) && thread && !thread->busy && thread->lane && thread->lane->depth) {
        set_busy(thread, true);
        lane_unwind(thread->lane, thread->lane->depth - 1);
        set_busy(thread, false);
    }
    return _URC_CONTINUE_UNWIND;
}
