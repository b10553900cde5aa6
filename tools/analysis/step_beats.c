#include "tools/analysis/step_beats.h"

#include "tools/analysis/step_mark.h"
#include "tools/symbols/layers.h"

/* Backward work has no mark, since it only borrows the stack of its forward work. */
static const struct beat_origin backward = {.scope.kind = SCOPE_BACKWARD};

static const struct beat_origin *origin_of_site(struct beat_reader *reader, const struct call *call) {
    struct beat_origin *origin = map_get(&reader->origins, site_plain(call->site));
    if (origin)
        return origin;
    const struct stack *stack = call_stack(call), *marked = reader->mark ? mark_find_line(reader->mark, stack) : NULL;
    map_put(&reader->origins, site_plain(call->site), origin = allocate(sizeof *origin));
    origin->optimizer = stack_caller_of_optimizer(stack);
    origin->is_marked = marked;
    origin->starts_backward = stack_starts_backward(stack);
    /* Who marks a line inside a model wants its layers for steps. */
    if (!stack_scope(marked).kind)
        origin->scope = stack_scope(stack);
    while (stack && stack->outer)
        stack = stack->outer;
    origin->is_of_a_helper = !stack || framework_of_stack(stack);
    return origin;
}

/* Where the trace does not mark it, backward work is what a framework's threads do during backward(). */
static const struct beat_origin *origin_of(struct beat_reader *reader, const struct call *call) {
    const struct beat_origin *origin = call->site & SITE_BACKWARD ? &backward : origin_of_site(reader, call);
    uint64_t lane = call->lane + 1ULL;
    if (origin->starts_backward || lane == reader->lane_in_backward)
        reader->lane_in_backward = origin->starts_backward ? lane : 0;
    return reader->lane_in_backward && origin->is_of_a_helper && !origin->starts_backward ? &backward : origin;
}

uint64_t call_key(const struct call *call) {
    uint64_t place =
        beat_mix(beat_mix(SAME_CALL, (uint64_t)site_plain(call->site) << 8), (uint64_t)call->function->index << 8);
    return beat_mix(place, (uint64_t)call->kernel << 8);
}

uint64_t burst_key(uint32_t site) {
    return beat_mix(SAME_BURST, (uint64_t)site << 8);
}

uint64_t model_key(const struct stack *caller) {
    return beat_mix(SAME_MODEL, (uintptr_t)caller << 8);
}

uint64_t mark_key(void) {
    return beat_mix(SAME_MARK, 0);
}

/* The position tells the last mark from the work before it. */
static void add_mark(struct beat_reader *reader, struct beat *beat) {
    beat->keys[SAME_MARK] = mark_key();
    reader->position++;
}

/* The keys of coming into a model or to the marked line. */
static void arrive(struct beat_reader *reader, const struct call *call, struct beat *beat) {
    __typeof__(*reader->lanes) *lane = &reader->lanes[call->lane % COUNT_OF(reader->lanes)];
    const struct beat_origin *before = lane->origin, *origin = lane->origin = origin_of(reader, call);
    *beat = (struct beat){.origin = origin};
    if (origin == before || origin == &backward)
        return;
    if (origin->scope.kind == SCOPE_MODEL && (!before || before->scope.caller != origin->scope.caller))
        beat->keys[SAME_MODEL] = model_key(origin->scope.caller);
    /* A thread that starts while another is on the line works for that one. */
    if (origin->is_marked && !(before ? before->is_marked : reader->is_on_line))
        add_mark(reader, beat);
    reader->is_on_line = origin->is_marked;
}

void beat_of_rest(struct beat_reader *reader, const struct call *call, struct beat *beat) {
    arrive(reader, call, beat);
    reader->lanes[call->lane % COUNT_OF(reader->lanes)].has_rested = true;
    beat->keys[SAME_WAIT] =
        beat_mix(beat_mix(SAME_WAIT, (uint64_t)site_plain(call->site) << 8), (uint64_t)call->function->index << 8);
}

/* The first call of a compiled function goes through the compiler, and so has another stack than the rest. Each device
 * runs all of it. */
static uint64_t key_of_work(const struct call *call, const struct beat_origin *origin) {
    const struct model_layer *layer = origin->scope.kind || origin->optimizer ? NULL : call_layer(call);
    if (!layer_is_function(layer))
        return call_key(call);
    uint64_t place = beat_mix(beat_mix(SAME_CALL, (uintptr_t)call_site(call) << 8), (uintptr_t)layer << 8);
    place = beat_mix(place, (uint64_t)call->device << 8);
    return beat_mix(beat_mix(place, (uint64_t)call->function->index << 8), (uint64_t)call->kernel << 8);
}

void beat_of_work(struct beat_reader *reader, const struct call *call, struct beat *beat) {
    __typeof__(*reader->lanes) *lane = &reader->lanes[call->lane % COUNT_OF(reader->lanes)];
    arrive(reader, call, beat);
    uint32_t site = site_plain(call->site);
    beat->keys[SAME_CALL] = key_of_work(call, beat->origin);
    if (!(call_traits(call) & (TRAIT_COPY | TRAIT_MEMSET)))
        reader->position += weight_of_work(call_traits(call));
    if (site != lane->site || lane->has_rested)
        beat->keys[SAME_BURST] = burst_key(site);
    lane->has_rested = false;
    if (site == lane->site)
        return;
    const struct site *optimizer = beat->origin->optimizer;
    beat->keys[SAME_VISIT] = beat_mix(SAME_VISIT, (uint64_t)site << 8);
    if (optimizer && optimizer != lane->optimizer)
        beat->keys[SAME_OPTIMIZER] = beat_mix(SAME_OPTIMIZER, (uintptr_t)optimizer << 8);
    lane->site = site;
    lane->optimizer = optimizer;
}

bool beat_of_range(struct beat_reader *reader, const struct trace_event *event, struct beat *beat) {
    if (mark_names_event(reader->mark, event)) {
        reader->range.id = event->kind == TRACE_RANGE_START ? event->range_id : 0;
        reader->range.depth = event->kind == TRACE_RANGE_PUSH;
        reader->range.lane = event->lane;
        *beat = (struct beat){0};
        add_mark(reader, beat);
        return true;
    }
    if (event->kind == TRACE_RANGE_END && event->range_id == reader->range.id)
        reader->range.id = 0;
    if (reader->range.depth && event->lane == reader->range.lane)
        reader->range.depth += (uint32_t)((event->kind == TRACE_RANGE_PUSH) - (event->kind == TRACE_RANGE_POP));
    return false;
}

void beat_reader_free(struct beat_reader *reader) {
    map_free(&reader->origins, free);
}
