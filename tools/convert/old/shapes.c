#include "tools/convert/old/shapes.h"

enum {
    MOST_SHAPES = 1 << 18,
    MOST_STATED_BYTES = 64 << 20,
};

static uint64_t key_of(uint64_t function, uint64_t shape) {
    return shape_hash(shape) + function * 0x9e3779b97f4a7c15;
}

const struct shape *shapes_find(const struct map *shapes, uint64_t function, uint64_t shape) {
    return shape > SHAPE_OF_A_TRIAL ? map_get(shapes, key_of(function, shape)) : NULL;
}

/* Among dropped calls, another thread may have set a descriptor unseen. */
unsigned shape_flaws(const struct snapshot *snapshot, const struct walk_step *step,
                     const struct described_call *described) {
    return 2 * described->missing + (step->call->is_carried || snapshot_was_dropping(snapshot, step->time_ns));
}

struct learning {
    struct snapshot *snapshot;
    struct rows *rows;
    struct descriptors descriptors;
    struct map shapes;
    size_t stated_bytes;
};

static void learn(struct learning *learning, const struct walk_step *step) {
    const struct old_call *call = step->call;
    uint64_t key = key_of(call->call.function->id, call->shape);
    struct shape *shape = map_get(&learning->shapes, key);
    if (!shape && (learning->shapes.count == MOST_SHAPES || learning->stated_bytes > MOST_STATED_BYTES)) {
        learning->rows->bounds |= BOUND_KINDS;
        return;
    }
    if (!shape) {
        map_put(&learning->shapes, key, shape = allocate(sizeof *shape));
        shape->flaws = UINT32_MAX;
    }
    if (call->id && (!shape->first_id || call->id < shape->first_id))
        shape->first_id = call->id;
    if (!shape->flaws)
        return;
    struct described_call described = descriptors_describe(&learning->descriptors, step);
    unsigned flaws = shape_flaws(learning->snapshot, step, &described);
    if (flaws < shape->flaws) {
        if (shape->flaws == 1)
            shape->early = shape->statement;
        else
            free(shape->statement.bytes.start);
        *(flaws ? &shape->early_when.start_ns : &shape->early_when.end_ns) = step->time_ns;
        shape->statement = (struct statement){0};
        shape->flaws = flaws;
        rows_state_call(learning->rows, described.record, &shape->statement);
        learning->stated_bytes += shape->statement.bytes.capacity;
    }
    record_release(described.record);
}

struct map shapes_learn(struct snapshot *snapshot, struct doubts *doubts, struct rows *rows) {
    struct learning learning = {.snapshot = snapshot, .rows = rows};
    struct walk *walk = walk_open(snapshot);
    descriptors_init(&learning.descriptors, snapshot, doubts);
    for (const struct walk_step *step; (step = walk_next(walk));) {
        descriptors_follow(&learning.descriptors, walk, step);
        if (step->sort != STEP_CALL_BEGINS || !(call_traits(&step->call->call) & (TRAIT_COMPUTE | TRAIT_COLLECTIVE)))
            continue;
        walk_look_ahead(walk);
        if (step->call->shape > SHAPE_OF_A_TRIAL)
            learn(&learning, step);
    }
    descriptors_free(&learning.descriptors);
    walk_close(walk);
    return learning.shapes;
}

static void free_shape(void *value) {
    struct shape *shape = value;
    free(shape->statement.bytes.start);
    free(shape->early.bytes.start);
    free(shape);
}

void shapes_free(struct map *shapes) {
    map_free(shapes, free_shape);
}
