/* repeated-autotune: one layer is searched again and again. A warm-up searches each of its layers once. */
#include "tools/diagnose/rule.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"

enum {
    ROUNDS_AFTER_WARM_UP = 10,
    MAX_LAYERS = 4096,
    PERCENT_THAT_HURTS = 5,
};

static const int64_t time_that_hurts = 100 * MILLISECOND;

/* Searches with the same kind of operation and the same filter, whatever their input. */
struct layer {
    uint64_t rounds; /* separated by work */
    uint64_t work_at_last;
    uint64_t first_shape;
    bool shapes_vary;
    struct quoted_call example;
};

struct state {
    struct map layers;
    uint64_t searches;
    int64_t search_ns;
};

static uint64_t layer_key(const struct op_shape *shape) {
    const struct op_field *filter = op_shape_field(shape, "w");
    return filter ? map_key(span_of(shape->kind)) ^
                        map_key((struct span){(const char *)&filter->dims, sizeof filter->dims})
                  : op_shape_key(shape);
}

static void add_search(struct state *state, const struct inquiry *inquiry, const struct call *call,
                       const struct op_shape *shape) {
    struct layer *layer = map_get(&state->layers, layer_key(shape));
    state->searches++;
    if (!layer && state->layers.count < MAX_LAYERS) {
        map_put(&state->layers, layer_key(shape), layer = allocate(sizeof *layer));
        layer->first_shape = op_shape_key(shape);
    }
    if (!layer || (layer->rounds && layer->work_at_last == inquiry->work))
        return;
    layer->shapes_vary |= layer->first_shape != op_shape_key(shape);
    layer->work_at_last = inquiry->work;
    if (++layer->rounds == ROUNDS_AFTER_WARM_UP)
        quoted_call_set(&layer->example, inquiry->pass->model, call);
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    const struct op_rule *rule = &inquiry->pass->ops->rules[call->function->index];
    const struct objects *objects = &inquiry->pass->model->objects;
    bool measures = rule->purpose == PURPOSE_SEARCH && call_traits(call) & TRAIT_BENCHMARKS;
    if ((!measures && rule->purpose != PURPOSE_FINALISE) || call->depth || call->outcome != CALL_RETURNED)
        return;
    struct arguments arguments;
    struct op_draft draft;
    arguments_decode(&arguments, call);
    const struct object *plan = measures ? NULL : objects_argument(objects, &arguments, "descriptor");
    if (!measures && value_integer(backend_type(plan), -1) != BACKEND_EXECUTION_PLAN)
        return;
    op_draft_init(&draft, rule->kind);
    if (measures)
        rule->describe(&draft, objects, &arguments);
    else
        describe_plan(&draft, plan);
    state->search_ns = time_clamp((__int128)state->search_ns + call_duration(call));
    add_search(state, inquiry, call, &draft.shape);
}

static void report(const struct state *state, struct inquiry *inquiry, const struct layer *layer) {
    int64_t run_ns = inquiry->process->end_ns - inquiry->process->start_ns;
    bool hurts = state->search_ns >= time_that_hurts && state->search_ns >= run_ns / 100 * PERCENT_THAT_HURTS;
    struct finding *finding =
        inquiry_report(inquiry, FINDING_REPEATED_AUTOTUNE, hurts ? SEVERITY_WARNING : SEVERITY_NOTE);
    finding_title(finding, "cuDNN's algorithm search goes on after warm-up, and took %s, %s of the run.",
                  unit_duration(state->search_ns).text, unit_share(state->search_ns, run_ns).text);
    finding_evidence(finding, "There were %s searches or plans. One layer was searched in %s separate steps, with %s.",
                     unit_count((int64_t)state->searches).text, unit_count((int64_t)layer->rounds).text,
                     layer->shapes_vary ? "inputs of different shapes" : "the same shape");
    finding_quote(finding, &layer->example);
    finding_advice(finding, layer->shapes_vary ? "Pad the inputs to a few fixed shapes, or turn the search off: "
                                                 "torch.backends.cudnn.benchmark = False, or TF_CUDNN_USE_AUTOTUNE=0."
                                               : "Search once for each shape, and keep the algorithm or the plan.");
}

static void layer_free(void *layer) {
    quoted_call_free(&((struct layer *)layer)->example);
    free(layer);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    const struct layer *worst = NULL;
    (void)run_state;
    for (size_t i = 0; i < state->layers.capacity; i++) {
        const struct layer *layer = state->layers.entries[i].value;
        if (layer && layer->rounds >= ROUNDS_AFTER_WARM_UP && layer->work_at_last >= inquiry->work / 2 &&
            (!worst || layer->rounds > worst->rounds ||
             (layer->rounds == worst->rounds && layer->example.id < worst->example.id)))
            worst = layer;
    }
    if (worst)
        report(state, inquiry, worst);
    map_free(&state->layers, layer_free);
}

const struct rule autotune_rule = {.state_size = sizeof(struct state), .call = take_call, .conclude = conclude};
