#include "tools/analysis/step_layers.h"

#include "tools/analysis/step_weights.h"

enum {
    MOST_LAYERS = 2048, /* a recurrent network has one for each position */
    MOST_LAYERS_BEFORE_A_FAILURE = 256,
    MOST_MODELS_FOLLOWED = 8,
};

/* The work in the model that one stack calls. */
struct model_work {
    struct repeat *calls;
    const struct repeat *rarest, *operation; /* the latter is its first product or convolution, or NULL */
    uint64_t pieces, most_turns;
    bool may_loop;
};

static void take_every(struct repeat *calls, const struct repeat *work, uint64_t stride) {
    *calls = *work;
    calls->likeness = SAME_MODEL;
    calls->stride = stride;
    calls->count = (work->count + stride - 1) / stride;
    calls->last_gap = (work->last - work->first) / calls->count;
    calls->squared_gaps = (double)calls->last_gap * (double)(work->last - work->first);
    calls->steady = calls->count >= FEWEST_STEPS ? work->last - work->first : 0;
}

/*
 * Stacks show that a call of a model has ended only if the program then does something else on the GPU. These two
 * make the same calls from the same stacks:
 *
 *     for _ in range(40):                  nn.Sequential(*forty_linears)(x)
 *         nn.Sequential(one_linear)(x)
 *
 * No line of a model runs less than once a call, so its rarest work bounds the calls. Below that, the weights decide:
 * each layer has its own, and the next call starts over. Where the same weights take a new input each time, or there
 * are none, the turns may be a recurrent network's. They are taken for calls only if the model has no room for a
 * loop, or shows its loop elsewhere, or if they are too many.
 */
static void count_calls(const struct model_work *model, struct process *process) {
    struct weights weights = model->operation ? weights_follow(process, model->operation) : (struct weights){0};
    uint64_t turns = model->rarest->count;
    if (weights.are_known && !weights.period)
        return;
    if (weights.period > 1 && is_more_frequent(turns, model->operation->count / weights.period)) {
        if (is_more_frequent(model->operation->count / weights.period, model->calls->count))
            take_every(model->calls, model->operation, weights.period);
    } else if (weights.period > 1 || weights.has_same_input || !model->may_loop ||
               is_more_frequent(model->most_turns, turns) || turns > MOST_LAYERS * model->calls->count) {
        take_every(model->calls, model->rarest, 1);
    }
}

/*
 * A program may keep its layers in a list, and then each looks like a call of a model:
 *
 *     for layer in layers:
 *         x = layer(x).relu()
 *
 * But no weights come twice, and nothing is loaded or read back in between.
 */
static bool is_list_of_layers(const struct model_work *model, struct process *process) {
    const struct repeat *calls = model->calls;
    if (!model->operation || calls->count < FEWEST_STEPS || calls->count > MOST_LAYERS_BEFORE_A_FAILURE ||
        calls->rests * 4 >= calls->count || model->operation->count * 2 <= calls->count)
        return false;
    struct weights weights = weights_follow(process, model->operation);
    return weights.are_known && !weights.period;
}

static void take_for_layers(struct repeats *repeats, const struct repeat *loop) {
    for (size_t i = 0; i < repeats->all.count; i++) {
        struct repeat *each = repeats->all.items[i];
        each->is_layer |= each->likeness != SAME_OPTIMIZER && each->count * 2 > loop->count &&
                          each->first + loop->last_gap >= loop->first && each->last <= loop->last + loop->last_gap;
    }
}

/* A line's first kernels may only try algorithms or fill a cache, so its last one speaks for it. */
static struct map last_kernels_of_sites(const struct repeats *repeats) {
    struct map lasts = {0};
    for (size_t i = 0; i < repeats->all.count; i++) {
        struct repeat *each = repeats->all.items[i];
        const struct repeat *last = map_get(&lasts, each->site);
        if (each->scope.kind == SCOPE_MODEL && is_kernel(each) && (!last || each->last > last->last))
            map_put(&lasts, each->site, each);
    }
    return lasts;
}

static struct map gather_models(const struct repeats *repeats) {
    struct map models = {0}, lasts = last_kernels_of_sites(repeats);
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        uint64_t key = model_key(each->scope.caller);
        struct repeat *calls = each->scope.kind == SCOPE_MODEL ? map_get(&repeats->by_key, key) : NULL;
        if (!calls || !is_kernel(each))
            continue;
        struct model_work *model = map_get(&models, key);
        if (!model)
            map_put(&models, key, model = allocate(sizeof *model));
        model->calls = calls;
        model->pieces += each->count;
        model->may_loop |= each->scope.may_loop;
        model->most_turns = each->count > model->most_turns ? each->count : model->most_turns;
        if (each == map_get(&lasts, each->site) && (!model->rarest || each->count < model->rarest->count))
            model->rarest = each;
        if (!model->operation && each->function->traits & TRAIT_COMPUTE)
            model->operation = each;
    }
    map_free(&lasts, NULL);
    return models;
}

void layers_find_in_frameworks(struct repeats *repeats, struct process *process) {
    struct map models = gather_models(repeats);
    for (size_t i = 0; i < repeats->all.count; i++) {
        struct repeat *each = repeats->all.items[i];
        each->is_layer = each->scope.kind == SCOPE_BACKWARD ? is_more_frequent(each->count, repeats->backward_passes)
                                                            : each->scope.kind && each->likeness != SAME_OPTIMIZER;
    }
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct model_work *model = map_get(&models, repeats->all.items[i]->key);
        if (!model)
            continue;
        if (model->pieces * MOST_MODELS_FOLLOWED >= repeats->work &&
            is_more_frequent(model->rarest->count, model->calls->count))
            count_calls(model, process);
        /* A loss or a metric is a module too. */
        model->calls->is_layer = !model->operation && model->pieces * 4 < repeats->work;
    }
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct model_work *model = map_get(&models, repeats->all.items[i]->key);
        if (model && model->pieces * MOST_MODELS_FOLLOWED >= repeats->work && is_list_of_layers(model, process))
            take_for_layers(repeats, model->calls);
    }
    map_free(&models, free);
}

/* Whether it comes outside the loop's runs, and once for each. */
static bool comes_between_runs(const struct repeat *repeat, const struct repeat *loop) {
    if (!is_kernel(repeat) || repeat->is_layer || repeat->count * 2 > loop->count)
        return false;
    double reach = 1.5 * usual_gap(repeat);
    return repeat->count == 1 ? repeat->first < loop->first || repeat->first > loop->last
                              : repeat->first < loop->last && repeat->last > loop->first &&
                                    (double)repeat->first <= (double)loop->first + reach &&
                                    (double)repeat->last + reach >= (double)loop->last;
}

const struct repeat *layers_find_pass(const struct repeats *repeats, const struct repeat *loop) {
    const struct repeat *best = NULL;
    struct map after = {0}; /* by their counts */
    for (size_t i = 0; i < repeats->all.count; i++) {
        struct repeat *each = repeats->all.items[i];
        if (each->first > loop->first && comes_between_runs(each, loop))
            map_put(&after, each->count, each);
    }
    bool has_failed = repeats->failed_at >= loop->last && loop->count <= MOST_LAYERS_BEFORE_A_FAILURE;
    for (size_t i = 0; i < repeats->all.count; i++) {
        const struct repeat *each = repeats->all.items[i];
        /* The last pass may have been cut short. */
        if (each->first < loop->first && each->count > loop->rests && comes_between_runs(each, loop) &&
            (!best || each->count > best->count) &&
            (map_get(&after, each->count) || (each->count > 1 ? map_get(&after, each->count - 1) != NULL : has_failed)))
            best = each;
    }
    map_free(&after, NULL);
    return best;
}
