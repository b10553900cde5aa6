/* repeated-autotune: one layer is searched, planned or compiled again and again. A warm-up does each once. */
#include "tools/analysis/window.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"
#include "tools/libraries/cudnn/cudnn.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"

enum {
    ROUNDS_AFTER_WARM_UP = 10,
    MAX_LAYERS = 4096,
    SLOW_HEURISTIC_NS = 100000, /* frameworks ask before every product, and a cached answer is quick */
};

enum preparation {
    CONVOLUTION_SEARCH,
    GRAPH_PLANNING,
    HEURISTIC,
    COMPILATION,
    COMPILATION_IN_PYTHON, /* which makes no GPU call until it loads the result */
};

/* The advice is for where shapes vary. */
static const struct {
    const char *name;
    const char *advice; /* or NULL, and then the framework's */
    enum advice frameworks;
} preparations[] = {
    [CONVOLUTION_SEARCH] = {"cuDNN's algorithm search", NULL, ADVICE_STOP_SEARCHING},
    [GRAPH_PLANNING] = {"cuDNN's planning of attention or another graph", NULL, ADVICE_STOP_PLANNING},
    [HEURISTIC] = {"The choice of algorithms by heuristic", .advice = "Pad the inputs to a few fixed shapes."},
    [COMPILATION] = {"Run-time compilation",
                     .advice = "Compile once, and pass what varies to the kernel as an argument, not in its source. Or "
                               "pad the inputs to a few fixed shapes."},
    [COMPILATION_IN_PYTHON] = {"Compilation by Triton or torch.compile", NULL, ADVICE_STOP_COMPILING},
};

/* Preparations of the same kind of operation with the same filter, or else from the same stack, whatever the input. */
struct layer {
    enum preparation preparation;
    uint64_t rounds; /* in separate steps, or where nothing repeats, separated by work */
    uint64_t last_round, work_at_last;
    uint64_t first_shape;
    int64_t repeated_ns; /* after the first round */
    bool shapes_vary;
    struct quoted_call example;
};

/* A framework's own search: it makes several plans, and times each with events. */
struct trials {
    struct layer *layer; /* NULL once other work has come */
    unsigned plans;
    bool has_run;
    int64_t since_ns;
};

struct state {
    struct trials trials;
    struct map layers;
    uint64_t searches;
    struct layer *unplaced; /* its calls have no site, so it takes that of the next work */
    int64_t quiet_since_ns; /* the end of the last work or load, put off by each wait */
    int64_t leading_ns;     /* in the graph and the heuristics that the next plan is made from */
};

static uint64_t layer_key(const struct op_shape *shape, const struct call *call) {
    const struct op_field *filter = op_shape_field(shape, "w");
    /* Each compilation runs from another generated file, so only the user's line stays the same. */
    if (call_traits(call) & TRAIT_LOADS_CODE)
        return (uintptr_t)call_site(call);
    return map_key(span_of(shape->kind)) ^
           (filter ? map_key((struct span){(const char *)&filter->dims, sizeof filter->dims}) : call->site);
}

static void add_search(struct state *state, const struct inquiry *inquiry, const struct call *call,
                       const struct op_shape *shape, enum preparation preparation) {
    struct layer *layer = map_get(&state->layers, layer_key(shape, call));
    uint64_t round = inquiry->pass->result->steps.basis ? inquiry->pass->step_costs->steps : inquiry->work;
    int64_t leading_ns = state->leading_ns;
    state->leading_ns = 0;
    state->searches++;
    if (!layer && state->layers.count < MAX_LAYERS) {
        map_put(&state->layers, layer_key(shape, call), layer = allocate(sizeof *layer));
        layer->first_shape = op_shape_key(shape);
        layer->preparation = preparation;
    }
    if (!layer)
        return;
    if (state->trials.layer != layer || state->trials.has_run)
        state->trials = (struct trials){.layer = layer};
    state->trials.plans += preparation == CONVOLUTION_SEARCH || preparation == GRAPH_PLANNING;
    if (!layer->rounds || layer->last_round != round) {
        layer->shapes_vary |= layer->first_shape != op_shape_key(shape);
        layer->last_round = round;
        layer->work_at_last = inquiry->work;
        if (++layer->rounds == ROUNDS_AFTER_WARM_UP) {
            quoted_call_set(&layer->example, inquiry->pass->model, call);
            state->unplaced = layer->example.site ? state->unplaced : layer;
        }
    }
    if (layer->rounds > 1)
        layer->repeated_ns = time_clamp((__int128)layer->repeated_ns + leading_ns + call_duration(call));
}

static void follow_trials(struct trials *trials, const struct call *call) {
    bool awaits_event =
        call_traits(call) & TRAIT_WAIT && !(call_traits(call) & (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM));
    if (call_is_work(call) && (trials->plans < 2 || !(call_traits(call) & TRAIT_COMPUTE))) {
        trials->layer = NULL;
    } else if (call_is_work(call) && !trials->has_run) {
        trials->has_run = true;
        trials->since_ns = call->start_ns;
    } else if (awaits_event && trials->has_run && call->end_ns > trials->since_ns) {
        if (trials->layer->rounds > 1)
            trials->layer->repeated_ns =
                time_clamp((__int128)trials->layer->repeated_ns + call->end_ns - trials->since_ns);
        trials->since_ns = call->end_ns;
    }
}

static void follow_compilers(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    if (call_traits(call) & TRAIT_LOADS_CODE && state->quiet_since_ns && stack_is_compiling(call_stack(call))) {
        struct op_draft draft;
        op_draft_init(&draft, "compilation");
        state->leading_ns = call->start_ns > state->quiet_since_ns ? call->start_ns - state->quiet_since_ns : 0;
        add_search(state, inquiry, call, &draft.shape, COMPILATION_IN_PYTHON);
    }
    /* torch.compile waits for the device between compiling and loading. */
    bool only_waits = call_traits(call) & TRAIT_WAIT && state->quiet_since_ns;
    state->quiet_since_ns =
        only_waits ? time_clamp((__int128)state->quiet_since_ns + call_duration(call)) : call->end_ns;
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    if (state->trials.layer && !call->depth)
        follow_trials(&state->trials, call);
    if (call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_WAIT | TRAIT_LOADS_CODE) && !call->depth)
        follow_compilers(state, inquiry, call);
    if (call_is_work(call)) {
        if (state->unplaced)
            state->unplaced->example.site = call_site(call);
        state->unplaced = NULL;
        state->leading_ns = 0;
    }
    const struct op_rule *rule = &inquiry->pass->ops->rules[call->function->index];
    const struct objects *objects = &inquiry->pass->model->objects;
    bool measures = rule->purpose == PURPOSE_SEARCH && call_traits(call) & TRAIT_BENCHMARKS,
         guesses = call_traits(call) & TRAIT_PLANS && call_duration(call) >= SLOW_HEURISTIC_NS,
         compiles = call_traits(call) & TRAIT_COMPILES, finalises = rule->purpose == PURPOSE_FINALISE;
    if (!(measures || guesses || compiles || finalises) || call->depth || call->outcome != CALL_RETURNED)
        return;
    struct arguments arguments;
    struct op_draft draft;
    arguments_decode(&arguments, call);
    const struct object *plan = finalises ? objects_argument(objects, &arguments, "descriptor") : NULL;
    if (finalises && value_integer(backend_type(plan), -1) != BACKEND_EXECUTION_PLAN) {
        state->leading_ns = time_clamp((__int128)state->leading_ns + call_duration(call));
        return;
    }
    op_draft_init(&draft, rule->kind);
    if (finalises)
        describe_plan(&draft, plan);
    else if (rule->purpose == PURPOSE_SEARCH)
        rule->describe(&draft, objects, &arguments);
    add_search(state, inquiry, call, &draft.shape,
               compiles                                        ? COMPILATION
               : guesses                                       ? HEURISTIC
               : measures || op_shape_field(&draft.shape, "w") ? CONVOLUTION_SEARCH
                                                               : GRAPH_PLANNING);
}

static void report(const struct state *state, struct inquiry *inquiry, const struct layer *layer, int64_t saving_ns) {
    struct finding *finding =
        findings_add_saving(inquiry->findings, FINDING_REPEATED_AUTOTUNE, inquiry->process, saving_ns);
    bool compiles = layer->preparation >= COMPILATION;
    finding_title(finding, "%s goes on after warm-up, and took %s, %s of the run.",
                  preparations[layer->preparation].name, unit_duration(saving_ns).text,
                  unit_share(saving_ns, interval_length(window_interval(inquiry->process))).text);
    finding_evidence(finding,
                     "There were %s searches, plans or compilations. One layer had them in %s separate steps%s.",
                     unit_count((int64_t)state->searches).text, unit_count((int64_t)layer->rounds).text,
                     compiles             ? ""
                     : layer->shapes_vary ? ", with inputs of different shapes"
                                          : ", with the same shape");
    finding_quote(finding, &layer->example);
    if (!layer->shapes_vary && !compiles)
        finding_advice(finding, "Search once for each shape, and keep the algorithm or the plan.");
    else if (preparations[layer->preparation].advice)
        finding_advice(finding, "%s", preparations[layer->preparation].advice);
    else
        inquiry_advise(inquiry, finding, preparations[layer->preparation].frameworks);
}

static void layer_free(void *layer) {
    quoted_call_free(&((struct layer *)layer)->example);
    free(layer);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    const struct layer *worst = NULL;
    int64_t saving_ns = 0;
    (void)run_state;
    for (size_t i = 0; i < state->layers.capacity; i++) {
        const struct layer *layer = state->layers.entries[i].value;
        if (!layer || layer->rounds < ROUNDS_AFTER_WARM_UP || layer->work_at_last < inquiry->work / 2)
            continue;
        saving_ns = time_clamp((__int128)saving_ns + layer->repeated_ns);
        if (!worst || layer->repeated_ns > worst->repeated_ns)
            worst = layer;
    }
    if (worst && saving_matters(inquiry->process, inquiry_working_time(inquiry), saving_ns))
        report(state, inquiry, worst, saving_ns);
    map_free(&state->layers, layer_free);
}

const struct rule autotune_rule = {
    .state_size = sizeof(struct state), .repeats = OUTER_REPEATS, .call = take_call, .conclude = conclude};
