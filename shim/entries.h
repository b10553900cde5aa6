/* Writes a call and its return into the thread's lane. For call.c, into which it is compiled. */
#pragma once

#include "shim/crash/stacks.h"
#include "shim/record/arguments.h"
#include "shim/record/shapes.h"
#include "shim/record/thread.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"

/* An outermost call starts a new block early, so that its nested calls and its return seldom lie in another. */
enum {
    ROOM_FOR_NESTED_CALLS = 2048,
    WRITTEN_SOON = 192, /* the program pushes the lane out of the cache before it comes round again */
    SAME_STACK_DISTANCE = 1 << 20
};

#define TRAITS_WITH_SITE                                                                                  \
    (TRAITS_DEVICE_WORK | TRAIT_WAIT | TRAIT_MEMORY | TRAIT_ENDS_GROUP | TRAIT_BENCHMARKS | TRAIT_PLANS | \
     TRAIT_COMPILES | TRAIT_LOADS_CODE | TRAIT_BEGINS_CAPTURE | TRAIT_STARTS_LIBRARY | TRAIT_MAKES_CONTEXT)

/* longjmp leaves no notice. A frame that is overwritten, or is not above the new one on its stack, is gone. */
static inline bool has_been_left(struct thread *thread, const struct open_call *call, const struct frame *frame) {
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

/* Nested calls share the site of the first that has one. Work inside other work, or inside a search, is part of that.
 */
static inline void find_origin(struct thread *thread, const struct frame *frame, uint32_t *site, bool *is_own,
                               uint64_t *shape) {
    const struct lane *lane = thread->lane;
    const struct function *function = frame->function;
    bool has_site = false;
    uint64_t around = 0;
    for (unsigned i = 0; i < lane->depth; i++) {
        around |= lane->open[i].function->traits;
        has_site |= lane->open[i].has_origin;
        *site |= lane->open[i].site;
    }
    *is_own = !has_site || (function->traits & TRAITS_DEVICE_WORK && !(around & TRAITS_DEVICE_WORK));
    *shape = around & TRAIT_BENCHMARKS ? SHAPE_OF_A_TRIAL : 0;
    if (!has_site)
        *site = site_of_call(thread, lane->depth ? lane->open[0].frame : frame);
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

    uint32_t site = 0;
    uint64_t shape = 0;
    bool has_origin = false;
    if (function->traits & TRAITS_WITH_SITE)
        find_origin(thread, frame, &site, &has_origin, &shape);
    uint8_t *arguments = lane_payload(lane), *end = arguments_put(arguments, function, frame, &thread->readable);
    uint64_t serial = lane->slot->serial, ticks = clock_ticks();
    if (lane_is_due_upkeep(lane, ticks)) {
        lane_do_upkeep(lane);
        ticks = lane->upkeep_ticks;
    }
    __builtin_prefetch(end + WRITTEN_SOON, true);
    lane_commit(lane, EVENT_CALL + function->id, end, ticks);
    lane->slot->serial = serial + 1;
    lane->open[lane->depth] =
        (struct open_call){frame, function, lane->ticks, serial, serial + lane->id_lead, arguments, end, 0, 0, false};
    frame->serial = serial;
    frame->depth = lane->depth++;
    if (has_origin)
        lane_set_origin(lane, site,
                        !shape && function->traits & (TRAIT_COMPUTE | TRAIT_COLLECTIVE) ? shape_of_call(lane) : shape);
    if (function->shapes_objects && function->role == ROLE_DESTROY)
        shapes_follow(lane, &thread->readable);
    return true;
}

RARELY_CALLED static void give_failure_a_site(struct thread *thread) {
    struct lane *lane = thread->lane;
    uint32_t site = 0;
    for (unsigned i = 0; i < lane->depth; i++)
        site |= lane->open[i].site;
    if (!lane->open[lane->depth - 1].has_origin)
        lane_set_origin(lane, site ? site : site_of_call(thread, lane->open[0].frame), 0);
}

static inline void record_return(struct thread *thread, const struct frame *frame, uint64_t result, uint64_t ticks) {
    const struct function *function = frame->function;
    struct lane *lane = thread->lane;
    if (UNLIKELY(result) && function_failed(function, result))
        give_failure_a_site(thread);
    else if (function->shapes_objects && function->role != ROLE_DESTROY)
        shapes_follow(lane, &thread->readable);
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
