/* Writes a call on the full path and its return into the thread's lane. For call.c, into which it is compiled. */
#pragma once

#include "shim/counting.h"
#include "shim/crash/stacks.h"
#include "shim/device/device.h"
#include "shim/device/kernels.h"
#include "shim/device/sides.h"
#include "shim/record/key.h"
#include "shim/record/kinds.h"
#include "shim/record/objects.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"
#include "shim/timing/graphs.h"

/* An outermost call starts a new block early, so that its nested calls and its return seldom lie in another. */
enum {
    ROOM_FOR_NESTED_CALLS = 2048,
    WRITTEN_SOON = 192, /* the program pushes the lane out of the cache before it comes round again */
};

/* longjmp leaves no notice. A frame that is overwritten, or is not above the new one on its stack, is gone. */
static inline bool has_been_left(struct thread *thread, const struct open_call *call, const struct frame *frame) {
    return !frame_is_intact(thread, call) ||
           (UNLIKELY((uintptr_t)frame - (uintptr_t)call->frame < SAME_STACK_DISTANCE) && !alternate_stack_is_in_use());
}

__attribute__((noinline)) static void close_abandoned_calls(struct thread *thread, const struct frame *frame) {
    struct lane *lane = thread->lane;
    while (lane->depth && has_been_left(thread, &lane->open[lane->depth - 1], frame))
        lane_unwind(lane, lane->depth - 1);
    lane_complete_repeats(lane);
}

/* Nested calls share the site of the first that has one. */
static inline void begin_open_call(struct thread *thread, const struct frame *frame, struct open_call *call) {
    const struct open_call *around = thread->lane->depth ? call - 1 : NULL;
    *call = (struct open_call){.frame = frame, .function = frame->function, .repeats_allowed = UINT32_MAX};
    if (around) {
        call->site = around->site;
        call->marks.has_site = around->marks.has_site;
        call->marks.is_captured = around->marks.is_captured;
    }
    if (!call->marks.has_site && call->function->traits & TRAITS_WITH_SITE) {
        call->site = site_of_call(thread, thread->lane->open[0].frame);
        call->marks.has_site = true;
    }
}

static ALWAYS_INLINE bool record_call(struct thread *thread, struct frame *frame, bool paused) {
    const struct function *function = frame->function;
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
    if (UNLIKELY(lane->is_paused != paused) && !lane->depth)
        lane_set_paused(lane, paused);

    struct open_call *call = &lane->open[lane->depth];
    begin_open_call(thread, frame, call);
    struct keyed keyed = key_put_arguments(lane_payload(lane), function, frame, &thread->readable);
    uint8_t *arguments = lane_payload(lane), *end = keyed.end;
    uint64_t serial = lane->slot->serial, ticks = clock_ticks();
    if (lane_is_due_upkeep(lane, ticks)) {
        lane_do_upkeep(lane);
        ticks = lane->upkeep_ticks;
    }
    __builtin_prefetch(end + WRITTEN_SOON, true);
    lane_commit(lane, EVENT_CALL + function->id, end, ticks);
    lane->slot->serial = serial + 1;
    call->ticks = lane->ticks;
    call->serial = frame->serial = serial;
    call->id = serial + lane->id_lead;
    call->arguments = arguments;
    call->arguments_end = end;
    call->arguments_key = keyed.key;
    frame->depth = lane->depth++;
    return true;
}

static inline struct kind_row *find_kind(const struct call *call) {
    const struct function *function = call->function;
    struct kind_facts facts = {0};
    if (call_does(call, TRAIT_LAUNCH) && !call_in_lane(call)->kernel_plus_one)
        facts.unnamed_kernel = kernel_unnamed_as(function, call->frame);
    else if (call_does(call, TRAIT_GRAPH_LAUNCH))
        facts.unnamed_kernel = graphs_find(call_in_lane(call));
    if (call_does(call, TRAIT_COPY) && function->from_parameter != NO_PARAMETER)
        facts.from_side = side_of_address(call_argument(call, function->from_parameter));
    if (call_does(call, TRAIT_COPY) && function->to_parameter != NO_PARAMETER)
        facts.to_side = side_of_address(call_argument(call, function->to_parameter));
    return kind_of_call(call, &facts);
}

/* Whether a reader may lack the setters that came before. */
static inline bool events_may_lack_setters(void) {
    return LOAD(trace_header->short_ticks) || LOAD(trace_header->ring_end);
}

/* Adds a call that has been recorded to its totals, once the observers have said what they know of it. */
static inline void count_call(const struct call *call) {
    struct lane *lane = call->lane;
    struct open_call *open = call_in_lane(call);
    if (!lane->is_paused && call->function->counter)
        counter_of(lane, call->function)->calls++;
    else if (!lane->is_paused)
        open->kind = find_kind(call);
    if (call->function->observers)
        observers_with_kind(call);
    if (open->kind) {
        kind_count(open);
        lane_put_kind(lane, open);
        if (UNLIKELY(open->kind->flags & KIND_COARSE) && call->function->descriptors && events_may_lack_setters())
            objects_show(lane, open);
    }
    if (open->site != (open->kind ? open->kind->site : open > lane->open ? open[-1].site : 0))
        lane_detail(lane, EVENT_SITE, open->site);
}

/* A failure keeps all that is known of it: its line, its own arguments, and its descriptors as they are. */
RARELY_CALLED static void record_failure(const struct call *call) {
    struct lane *lane = call->lane;
    struct open_call *open = call_in_lane(call);
    if (!open->marks.has_site) {
        open->site = site_of_call(call->thread, lane->open[0].frame);
        lane_detail(lane, EVENT_SITE, open->site);
    }
    if (open->position && (lane_has_room(lane, call->function->largest_event) || lane_flush(lane)))
        lane_commit(lane, EVENT_ARGUMENTS,
                    key_put_arguments(lane_payload(lane), call->function, call->frame, &call->thread->readable).end,
                    lane->ticks);
    if (events_may_lack_setters())
        objects_show(lane, open);
    device_note_failing_line(call);
    if (!lane->is_paused)
        kinds_count_failure(call);
}

static inline void add_time(const struct lane *lane, const struct open_call *call) {
    uint64_t ticks = lane->ticks - call->ticks;
    ticks -= call->excused < ticks ? call->excused : ticks;
    if (call->kind) {
        kind_add(&call->kind->ticks, ticks);
    } else if (call->function->counter && !lane->is_paused) {
        struct counter *counter = counter_of(lane, call->function);
        counter->timed_calls++;
        counter->ticks += ticks;
        counter->outermost_ticks += call == lane->open ? ticks : 0;
    }
}

static inline void record_return(const struct call *call, uint64_t ticks) {
    const struct function *function = call->function;
    struct lane *lane = call->lane;
    if (UNLIKELY(call->result) && function_failed(function, call->result))
        record_failure(call);
    else if (function->follows_objects && objects_are_needed_for(call) && events_may_lack_setters())
        objects_show(lane, call_in_lane(call));
    if (function->follows_objects)
        objects_end_call(call);
    bool has_room = LIKELY(lane_has_room(lane, function->largest_event)) || lane_flush(lane);
    uint8_t *end = lane_payload(lane);
    if (call->result || function->outputs)
        end = varint_put(end, call->result);
    if (function->outputs && has_room && function_succeeded(function, call->result))
        end = arguments_put_outputs(end, function, call->frame, &call->thread->readable);
    lane_commit(lane, EVENT_RETURN, end, ticks);
    add_time(lane, &lane->open[--lane->depth]);
    if (lane_is_due_upkeep(lane, ticks))
        lane_do_upkeep(lane);
}
