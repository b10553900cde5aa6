#include "tools/convert/old/kinds.h"

void old_kinds_init(struct old_kinds *kinds, struct snapshot *snapshot, struct writer *writer) {
    *kinds = (struct old_kinds){.snapshot = snapshot, .rows.writer = writer, .doubts = doubts_open(snapshot)};
    if (snapshot->header.format > 1)
        kinds->shapes = shapes_learn(snapshot, kinds->doubts, &kinds->rows);
    descriptors_init(&kinds->descriptors, snapshot, kinds->doubts);
    old_sums_init(&kinds->sums, snapshot, &kinds->rows, &kinds->shapes);
}

/* Its row has no time, or the rounding of each event's would leave a reader with some to add. */
static void give_kind(struct old_kinds *kinds, struct old_call *old, struct place place,
                      const struct statement *statement, bool is_guess) {
    struct kind_row wanted = {
        .header.sort = ROW_CALL,
        .first_id = old->id,
        .stream = place.has_stream ? place.stream : 0,
        .function_plus_one = (uint16_t)(old->call.function->id + 1),
        .device_plus_one = (uint16_t)(place.device + 1),
        .flags = (is_guess ? KIND_GUESSED : 0) | (old->call.depth ? KIND_NESTED : 0) |
                 (place.has_stream ? KIND_HAS_STREAM : 0),
    };
    if ((old->kind = rows_kind(&kinds->rows, &wanted, statement)))
        old->kind->calls[0]++;
}

static void find_kind(struct old_kinds *kinds, const struct walk_step *step) {
    struct old_call *old = step->call;
    struct described_call described = descriptors_describe(&kinds->descriptors, step);
    const struct shape *shape = shapes_find(&kinds->shapes, old->call.function->id, old->shape);
    const struct statement *meant =
        shape && shape_flaws(kinds->snapshot, step, &described) ? shape_at(shape, step->time_ns) : NULL;
    struct statement own = {0};
    if (meant || described.has_doubts)
        rows_state_call(&kinds->rows, described.record, &own);
    /* The events say more than a kind, so they stand where the shape bears them out. */
    if (described.has_doubts || (meant && meant->key != own.key))
        give_kind(kinds, old, described.place, meant ? meant : &own,
                  meant && (shape->flaws || meant->key != shape->statement.key));
    free(own.bytes.start);
    record_release(described.record);
}

static bool may_need_a_kind(const struct snapshot *snapshot, const struct walk_step *step) {
    const struct old_call *old = step->call;
    const struct function *function = old->call.function;
    bool may_be_in_doubt =
        snapshot->retention.forgotten_calls || old->is_resumed || snapshot_was_dropping(snapshot, step->time_ns);
    return may_be_in_doubt && function->signature->family > FAMILY_RUNTIME && function->counter < 0 &&
           (!old->is_paused || is_dropped_failure(old));
}

void old_kinds_follow(struct old_kinds *kinds, struct walk *walk, const struct walk_step *step) {
    if (step->sort == STEP_CALL_BEGINS && may_need_a_kind(kinds->snapshot, step)) {
        walk_look_ahead(walk);
        find_kind(kinds, step);
    }
    descriptors_follow(&kinds->descriptors, walk, step);
    old_sums_follow(&kinds->sums, step);
}

uint32_t old_kinds_of_activity(struct old_kinds *kinds, const struct activity_event *activity, int64_t time_ns) {
    const struct dropped_work like = {.function_plus_one = activity->function_plus_one,
                                      .site = activity->site,
                                      .shape = activity->kind,
                                      .device_plus_one = activity->device_plus_one};
    bool is_operation =
        like.function_plus_one &&
        snapshot_function(kinds->snapshot, like.function_plus_one - 1)->traits & (TRAIT_COMPUTE | TRAIT_COLLECTIVE);
    const struct kind_row *row = is_operation ? old_sums_row(&kinds->sums, &like, time_ns) : NULL;
    return row ? row->header.number : 0;
}

unsigned old_kinds_finish(struct old_kinds *kinds) {
    old_sums_finish(&kinds->sums);
    rows_free(&kinds->rows);
    descriptors_free(&kinds->descriptors);
    shapes_free(&kinds->shapes);
    doubts_close(kinds->doubts);
    return kinds->rows.bounds;
}
