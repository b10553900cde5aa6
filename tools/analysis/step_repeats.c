#include "tools/analysis/step_repeats.h"

#include "tools/state/dropped.h"
#include "tools/trace/reader.h"

enum {
    MAX_KEYS = 1 << 16
};

struct counting {
    struct repeats *repeats;
    struct beat_reader beats;
    uint64_t order, rests;
    bool is_in_backward, wants_only_marked, has_eager_work;
    struct repeat *unplaced; /* a range's, until the call that follows it gives it a site */
};

static struct repeat *add_repeat(struct counting *counting, uint64_t key, enum likeness likeness) {
    struct repeats *repeats = counting->repeats;
    struct repeat *repeat = map_get(&repeats->by_key, key);
    uint64_t position = counting->beats.position;
    if (!repeat) {
        if (repeats->all.count >= MAX_KEYS && likeness != SAME_OPTIMIZER && likeness != SAME_MARK)
            return NULL;
        map_put(&repeats->by_key, key, *VECTOR_PUSH(repeats->all) = repeat = allocate(sizeof *repeat));
        *repeat = (struct repeat){.key = key,
                                  .order = counting->order,
                                  .first = position,
                                  .last = position,
                                  .last_rest = counting->rests,
                                  .likeness = likeness,
                                  .stride = 1};
    }
    uint64_t gap = position - repeat->last;
    bool is_steady = gap && gap < 2 * repeat->last_gap && repeat->last_gap < 2 * gap;
    repeat->steady += is_steady ? gap + (repeat->was_steady ? 0 : repeat->last_gap) : 0;
    repeat->was_steady = is_steady;
    repeat->squared_gaps += (double)gap * (double)gap;
    repeat->last_gap = gap;
    repeat->last = position;
    repeat->rests += repeat->last_rest != counting->rests;
    repeat->last_rest = counting->rests;
    repeat->count++;
    return repeat;
}

static void place(struct repeat *repeat, const struct call *call, const struct beat *beat) {
    if (repeat && (repeat->site != site_plain(call->site) || repeat->function != call->function)) {
        repeat->site = site_plain(call->site);
        repeat->function = call->function;
        repeat->scope = beat->origin->scope;
        repeat->compiled = layer_is_function(call_layer(call)) ? call_layer(call) : NULL;
    }
}

static void add_call(struct counting *counting, const struct call *call, const struct beat *beat, uint64_t work) {
    const struct beat_origin *origin = beat->origin;
    counting->order++;
    counting->rests += function_waits(call->function);
    counting->repeats->backward_passes += origin->scope.kind == SCOPE_BACKWARD && !counting->is_in_backward;
    counting->is_in_backward = origin->scope.kind == SCOPE_BACKWARD;
    place(counting->unplaced, call, beat);
    counting->unplaced = NULL;
    if (counting->wants_only_marked && !origin->is_marked)
        return;
    if (work && call->site && call->site >> SITE_VARIANT_SHIFT < FIRST_LAYER_VARIANT) {
        counting->repeats->eager_work += work;
        counting->repeats->eager_gaps += !counting->has_eager_work;
        counting->has_eager_work = true;
    }
    counting->repeats->work += origin->scope.kind == SCOPE_BUILDING && !origin->optimizer ? 0 : work;
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
        if (beat->keys[likeness])
            place(add_repeat(counting, beat->keys[likeness], likeness), call, beat);
}

/* A line that ends one turn and begins the next has one visit too many. Its first call, just before it, is right. */
static void drop_straddling_visits(struct repeats *repeats) {
    for (size_t i = 1; i < repeats->all.count; i++) {
        struct repeat *visit = repeats->all.items[i];
        const struct repeat *call = repeats->all.items[i - 1];
        if (visit->likeness == SAME_VISIT && call->order == visit->order && visit->count > FEWEST_STEPS &&
            call->count % visit->count && call->count % (visit->count - 1) == 0)
            visit->count = visit->steady = 0;
    }
}

void repeats_read(struct repeats *repeats, struct process *process) {
    struct interval dropped = dropped_period(process);
    struct counting counting = {.repeats = repeats, .beats.mark = process_step_mark(process)};
    counting.wants_only_marked = process->step_at || (counting.beats.mark && !process_has_marked_steps(process));
    struct reader *reader = reader_open(process);
    struct beat beat;
    reader_skim(reader, EMPTY_WINDOW, TRAITS_OF_BEATS);
    for (const struct trace_event *event; (event = reader_next(reader));) {
        const struct call *call = event->kind == TRACE_BEGIN ? event->call : NULL;
        uint64_t position = counting.beats.position;
        if (interval_holds(dropped, call ? call->start_ns : event->time_ns))
            continue;
        if (call && call->failed && !call->depth && !(call_traits(call) & TRAIT_QUESTION))
            repeats->failed_at = position;
        if (!beat_read(&counting.beats, event, &beat))
            continue;
        counting.has_eager_work &= call != NULL;
        if (call)
            add_call(&counting, call, &beat, counting.beats.position - position);
        else
            counting.unplaced = add_repeat(&counting, beat.keys[SAME_MARK], SAME_MARK);
    }
    reader_close(reader);
    beat_reader_free(&counting.beats);
    drop_straddling_visits(repeats);
}

void repeats_free(struct repeats *repeats) {
    map_free(&repeats->by_key, free);
    free(repeats->all.items);
}
