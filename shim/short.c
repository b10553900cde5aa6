/*
 * The short path, for calls like many that came before.
 *
 * Take the thousandth cudnnConvolutionForward of one layer. Its arguments are copied to the lane's ring of latest
 * calls, and hashed on the way with its descriptors' contents and its Python stack. The hash finds its kind, whose
 * count goes up, and sixteen bytes in the lane say when it ran. The setters before it wrote no event: each raised a
 * counter and changed what the shim knows of its descriptor.
 *
 * Until a call is counted, nothing has changed but free space. So anything unusual just returns, and the full path
 * takes the call from its start. What is unusual afterwards, such as a failure, goes to call_leave.
 */
#include "shim/bind/binding.h"
#include "shim/counting.h"
#include "shim/device/kernels.h"
#include "shim/device/sides.h"
#include "shim/process/trace.h"
#include "shim/record/arguments.h"
#include "shim/record/key.h"
#include "shim/record/kinds.h"
#include "shim/record/objects.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"

enum {
    /* What the fixed part of a call's arguments and its outputs leave of an entry, less the slack of the copying. */
    ROOM_FOR_ARRAYS = LARGEST_LATEST / 2 - LARGEST_SMALL_OUTPUTS - sizeof(struct latest_call) - 32,
    SETTER_HASH = 1, /* in the frame's result, until the setter returns */
};

static ALWAYS_INLINE struct keyed put_arguments(struct thread *thread, struct latest_call *latest,
                                                const struct function *function, const struct frame *frame) {
    uint8_t *start = (uint8_t *)(latest + 1);
    return key_put(start, (struct key_source){function, frame, &thread->readable, start + ROOM_FOR_ARRAYS}, true);
}

/* Returns its position. */
static ALWAYS_INLINE uint64_t publish_latest(struct lane *lane, struct latest_call *latest, const uint8_t *end,
                                             const struct function *function, enum latest_state state) {
    struct lane_slot *slot = lane->slot;
    uint64_t position = lane->next_position;
    size_t size = (size_t)(end - (const uint8_t *)(latest + 1));
    *latest = (struct latest_call){
        slot->serial, (uint16_t)function->id, (uint16_t)size, (uint16_t)(position - slot->newest_position), 0, state};
    lane->next_position = (position + size + function->latest_overhead) & ~7ULL;
    /* The program has pushed the ring out of the cache since it last came round. */
    __builtin_prefetch(end + 128, true);
    __builtin_prefetch(end + 192, true);
    STORE(slot->newest_position, position);
    return position;
}

/* Unless calls inside this one have gone round the ring. */
static ALWAYS_INLINE void put_outputs(struct thread *thread, struct latest_call *latest, const struct frame *frame) {
    uint8_t *start = (uint8_t *)(latest + 1) + latest->arguments_size % LARGEST_LATEST;
    latest->outputs_size = (uint8_t)(arguments_put_outputs(start, frame->function, frame, &thread->readable) - start);
}

static ALWAYS_INLINE struct object *subject_of(const struct function *function, const struct frame *frame) {
    return object_find(key_word(frame, &function->key_steps[function->subject]));
}

MAY_RACE static ALWAYS_INLINE bool begin_setter(struct thread *thread, struct lane *lane,
                                                const struct function *function, struct frame *frame) {
    struct object *object = NULL;
    if (function->role != ROLE_CREATE) {
        unsigned slow = function->role == ROLE_DESTROY ? OBJECT_HOLDS_OTHERS | OBJECT_IS_HEAVY : OBJECT_HOLDS_OTHERS;
        object = subject_of(function, frame);
        /* The runtime's call has just destroyed what it hands on to the driver's. */
        if (UNLIKELY(!object_is_live(object)) && object && function->role == ROLE_DESTROY && thread->counted)
            object = NULL;
        else if (UNLIKELY(!object_is_live(object) || object->flags & slow))
            return false;
    }
    struct latest_call *latest = lane_latest_at(lane, lane->next_position);
    struct keyed keyed = put_arguments(thread, latest, function, frame);
    if (UNLIKELY(!keyed.end))
        return false;
    frame->depth = publish_latest(lane, latest, keyed.end, function, LATEST_IN_SETTER);
    frame->result[SETTER_HASH] = keyed.key;
    begin_counting(thread, frame, counter_of(lane, function));
    if (object && function->role == ROLE_DESTROY)
        object_destroy(object, lane, function, 0);
    return true;
}

MAY_RACE static ALWAYS_INLINE void end_setter(struct thread *thread, struct lane *lane, const struct frame *frame) {
    const struct function *function = frame->function;
    struct latest_call *latest = lane_latest_at(lane, frame->depth);
    uint16_t size = latest->arguments_size % LARGEST_LATEST;
    struct setting setting = {frame->result[SETTER_HASH], setting_which(function->id, PART_CREATION, 0), 0, size, size};
    struct object *object = NULL;
    if (function->role == ROLE_SET) {
        uint64_t attribute = function->key < 0 ? 0 : key_word(frame, &function->key_steps[function->key]);
        setting.which = setting_which(function->id, PART_SETTING, (uint32_t)attribute);
        object = subject_of(function, frame);
    } else if (function->role == ROLE_CREATE) {
        uint64_t handle = 0;
        put_outputs(thread, latest, frame);
        if (LIKELY(latest->outputs_size == 1 + sizeof handle))
            memcpy(&handle, (uint8_t *)(latest + 1) + size + 1, sizeof handle);
        object = object_make(handle, lane, function);
    }
    if (object) {
        object_put(object, lane, setting, (uint8_t *)(latest + 1));
        object->flags |= function->traits & TRAIT_FINALISES ? OBJECT_IS_FINAL : 0;
        if (UNLIKELY(function->traits & TRAIT_BINDS_STREAM))
            object_bind_stream(object, function, frame);
    }
    latest->state = LATEST_SETTER;
    end_counting(thread, frame);
}

/* A repeat lies only in other repeats, so that a call which is timed or new sees all that it leads to. */
static ALWAYS_INLINE bool may_lie_in(struct thread *thread, const struct open_call *around, const struct frame *frame) {
    return around->position && (uintptr_t)around->frame - (uintptr_t)frame - 1 < SAME_STACK_DISTANCE &&
           frame_is_intact(thread, around);
}

/* Fills in the call's site and kernel too. NULL if it has no kind yet. */
static ALWAYS_INLINE struct kind_row *find_kind(struct thread *thread, struct open_call *call,
                                                const struct open_call *around, uint64_t arguments_key) {
    const struct function *function = call->function;
    const struct frame *frame = call->frame;
    struct circumstances facts = {.parent = around ? around->kind->header.number : 0, .device = thread->lane->device};
    call->kernel_plus_one = 0;
    if (function->traits & TRAITS_DEVICE_WORK) {
        if (UNLIKELY(LOAD(work_plan.needs_full_path)))
            return NULL;
        facts.source = LOAD(work_plan.source);
    }
    if (function->traits & TRAIT_LAUNCH) {
        call->kernel_plus_one = around && around->function->traits & TRAIT_LAUNCH ? around->kernel_plus_one : 0;
        facts.kernel = call->kernel_plus_one;
        if (!facts.kernel && UNLIKELY(!(facts.kernel = kernel_known_as(function, frame))))
            return NULL;
        call->kernel_plus_one = facts.kernel & KERNEL_UNNAMED ? 0 : (uint32_t)facts.kernel;
    } else if (function->traits & TRAIT_COPY) {
        facts.from_side = side_of_address(function_argument(function, frame, function->from_parameter));
        facts.to_side = side_of_address(function_argument(function, frame, function->to_parameter));
    }
    call->marks = (struct marks){.has_site = around && around->marks.has_site};
    call->site = around ? around->site : 0;
    if (!call->marks.has_site && function->traits & TRAITS_WITH_SITE) {
        call->site = site_of_repeat(thread, thread->lane->open[0].frame);
        call->marks.has_site = true;
    }
    facts.site = call->site;
    return kind_with(thread->lane, kind_key(arguments_key + objects_key_of_frame(function, frame), facts), false);
}

static ALWAYS_INLINE void put_repeat(struct lane *lane, struct open_call *call, uint64_t ticks) {
    struct lane_slot *slot = lane->slot;
    struct repeat_event event = {{EVENT_REPEAT, sizeof event - sizeof event.header},
                                 2 * call->kind->header.number + call->marks.is_untimed,
                                 (uint32_t)(ticks - lane->ticks),
                                 REPEAT_OPEN};
    call->event = lane->next;
    call->stamp = lane->stamp;
    call->ticks = lane->ticks = ticks;
    call->serial = slot->serial++;
    call->excused = 0;
    memcpy(lane->next, &event, sizeof event);
    lane->next += sizeof event;
    __builtin_prefetch(lane->next + 128, true);
    STORE(slot->committed, slot->committed + sizeof event);
}

static ALWAYS_INLINE bool begin_repeat(struct thread *thread, struct lane *lane, const struct function *function,
                                       struct frame *frame) {
    unsigned depth = lane->depth;
    struct open_call *call = &lane->open[depth], *around = depth ? call - 1 : NULL;
    if (UNLIKELY(thread->counted || !lane_has_room(lane, sizeof(struct repeat_event)) ||
                 (around && (depth == MAX_DEPTH || !may_lie_in(thread, around, frame)))))
        return false;
    struct latest_call *latest = lane_latest_at(lane, lane->next_position);
    struct keyed keyed = put_arguments(thread, latest, function, frame);
    call->frame = frame;
    call->function = function;
    struct kind_row *kind = call->kind = LIKELY(keyed.end) ? find_kind(thread, call, around, keyed.key) : NULL;
    if (UNLIKELY(!kind || kind_calls(kind) >= LOAD(kind->full_from)))
        return false;
    uint64_t ticks = clock_ticks();
    if (lane_is_due_upkeep(lane, ticks)) {
        uint64_t period = site_trust_period(lane);
        lane_do_upkeep(lane);
        if (site_trust_period(lane) != period && call->marks.has_site)
            return false;
        ticks = lane->upkeep_ticks;
    }
    if (UNLIKELY(ticks - lane->ticks > UINT32_MAX))
        return false;

    work_plan_mark_repeat(&call->marks, kind, function->traits & TRAITS_DEVICE_WORK, around && around->marks.covers);
    call->position = publish_latest(lane, latest, keyed.end, function, LATEST_REPEAT);
    kind_add(&kind->calls[call->marks.is_untimed], 1);
    put_repeat(lane, call, ticks);
    frame->recorded = true;
    frame->serial = call->serial;
    frame->depth = lane->depth++;
    if (UNLIKELY(function->repeat_observers)) {
        frame->observer_state = 0;
        lane_complete_repeats(lane);
        observers_before(&(struct call){thread, function, frame, lane, 0, true, 0});
    }
    return true;
}

/* Fails if an event has to end it. */
static ALWAYS_INLINE bool end_repeat(struct thread *thread, struct lane *lane, const struct frame *frame) {
    uint64_t now = clock_ticks();
    const struct function *function = frame->function;
    struct open_call *call = &lane->open[frame->depth];
    uint64_t ticks = now - call->ticks;
    if (UNLIKELY(lane->depth != frame->depth + 1 || call->frame != frame || call->stamp != lane->stamp ||
                 ticks >= REPEAT_OPEN || function->repeat_observers))
        return false;
    if (UNLIKELY(function->has_small_outputs) && lane_has_latest(lane, call->position))
        put_outputs(thread, lane_latest_at(lane, call->position), frame);
    uint32_t took = (uint32_t)ticks;
    memcpy(call->event + offsetof(struct repeat_event, ticks), &took, sizeof took);
    kind_add(&call->kind->ticks, ticks);
    lane->depth--;
    return true;
}

static ALWAYS_INLINE struct lane *short_lane_of(const struct thread *thread) {
    return LIKELY(thread && !is_busy(thread) && trace_is_live()) ? thread->short_lane : NULL;
}

CALLED_FROM_ASSEMBLY struct short_start short_enter(struct frame *frame, unsigned thunk) {
    struct thread *thread = thread_current;
    struct lane *lane = short_lane_of(thread);
    const struct binding *binding = &bindings[thunk];
    const struct function *function = binding->function;
    if (UNLIKELY(!lane || __atomic_load_n(&trace_header->paused, __ATOMIC_RELAXED)))
        return (struct short_start){0};
    __builtin_prefetch(function->key_steps);
    __builtin_prefetch(function->key_steps + 2);
    frame->function = function;
    frame->stack_bytes = 0;
    set_busy(thread, true);
    bool has_begun =
        function->counter ? begin_setter(thread, lane, function, frame) : begin_repeat(thread, lane, function, frame);
    set_busy(thread, false);
    return (struct short_start){LIKELY(has_begun) ? binding->real : NULL, function->stack_bytes};
}

CALLED_FROM_ASSEMBLY uint64_t short_leave(struct frame *frame, uint64_t result) {
    struct thread *thread = thread_current;
    struct lane *lane = short_lane_of(thread);
    bool has_ended = false;
    if (LIKELY(lane && !(uint32_t)result)) {
        set_busy(thread, true);
        if (!((const struct function *)frame->function)->counter)
            has_ended = end_repeat(thread, lane, frame);
        else if ((has_ended = thread->counted == frame && lane_has_latest(lane, frame->depth)))
            end_setter(thread, lane, frame);
        set_busy(thread, false);
    }
    if (UNLIKELY(!has_ended)) {
        frame->result[0] = result;
        frame->is_short = true;
        call_leave(frame);
    }
    return result;
}
