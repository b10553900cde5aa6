/* PyTorch: the layer and phase of each piece of work, and what each tensor is for. */
#include "shim/base/map.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/pytorch/allocator.h"
#include "shim/frameworks/pytorch/autograd.h"
#include "shim/frameworks/pytorch/frames.h"
#include "shim/frameworks/pytorch/items.h"
#include "shim/frameworks/pytorch/modules.h"
#include "shim/stacks/interpreter.h"
#include "shim/stacks/variants.h"

static bool (*is_grad_enabled)(void);

/* By layer and inner frames, for when the same work is recomputed with no outer frames. */
static struct map forward_sites;

static uint64_t recomputation_key(struct frame_facts facts, uint32_t layer) {
    return (uint64_t)(facts.is_checkpointed ? UINT32_MAX : layer) << 32 | facts.inner_key;
}

static bool has_gradients(void) {
    bool (*is_enabled)(void) = LOAD(is_grad_enabled);
    return !is_enabled || is_enabled();
}

/* An autograd.Function runs without gradients even in training, so there the module's own flag decides. */
static enum phase phase_in_module(const struct caller *caller, struct frame_facts facts, const char *module) {
    return has_gradients() || (facts.hides_grad_mode && module_is_training(caller->python, module)) ? PHASE_FORWARD
                                                                                                    : PHASE_EVALUATION;
}

static struct running running_in(const struct caller *caller, struct frame_facts facts) {
    const char *const methods[] = {facts.has_method ? frames_method(caller->site) : LOAD(module_methods[0]),
                                   LOAD(module_methods[1])};
    if (!(facts.has_module || facts.has_method) || !caller->python->layout.locals)
        return (struct running){0};
    struct running running = modules_running(caller, methods);
    /* A metric is a module too, but it is no model. */
    return facts.has_method && running.is_lone ? (struct running){0} : running;
}

/* Outside the call of a module, work is part of the forward pass if it has made a node, as a loss does. */
static struct placing place_outside(const struct caller *caller, struct frame_facts facts, struct running running) {
    if (running.module && !has_gradients() && !module_is_training(caller->python, running.module))
        return (struct placing){variant_site(caller->site, running.layer, PHASE_EVALUATION),
                                .holder = HOLDER_ACTIVATIONS};
    uint32_t forward = variant_site(caller->site, running.layer, PHASE_FORWARD);
    if (facts.is_checkpointed)
        map_remember(&forward_sites, recomputation_key(facts, 0), forward);
    if (autograd_note_forward(forward) == forward)
        return (struct placing){forward, .holder = HOLDER_ACTIVATIONS};
    return (struct placing){.site = variant_site(caller->site, running.layer, PHASE_NONE)};
}

/* New weights after a model has run belong to a new model, whose modules may lie where the old one's did. */
static void watch_for_new_model(struct frame_facts facts) {
    static bool has_run;
    bool runs = facts.task == TASK_MODULE;
    bool builds = facts.task == TASK_MOVING || (facts.task == TASK_WEIGHTS && !facts.has_module);
    if (UNLIKELY((runs || builds) && LOAD(has_run) != runs)) {
        STORE(has_run, runs);
        modules_may_have_changed();
    }
}

static struct placing place_forward(const struct caller *caller, struct frame_facts facts) {
    static const struct {
        uint8_t holder, phase;
    } of_task[] = {
        [TASK_MODULE] = {HOLDER_ACTIVATIONS, PHASE_NONE},       [TASK_MOVING] = {HOLDER_WEIGHTS, PHASE_NONE},
        [TASK_WEIGHTS] = {HOLDER_WEIGHTS, PHASE_NONE},          [TASK_BUCKETS] = {HOLDER_GRADIENTS, PHASE_NONE},
        [TASK_OPTIMIZER] = {HOLDER_OPTIMIZER, PHASE_OPTIMIZER}, [TASK_BACKWARD] = {HOLDER_GRADIENTS, PHASE_BACKWARD},
    };
    watch_for_new_model(facts);
    struct running running = running_in(caller, facts);
    if (facts.task == TASK_NONE)
        return place_outside(caller, facts, running);
    enum phase phase = of_task[facts.task].phase;
    if (!phase && facts.has_module && facts.task != TASK_MOVING)
        phase = phase_in_module(caller, facts, running.module);
    uint32_t site = variant_site(caller->site, running.layer, phase);
    if (phase == PHASE_FORWARD) {
        autograd_note_forward(site);
        if (facts.may_be_recomputed && !map_get(&forward_sites, recomputation_key(facts, running.layer)))
            map_remember(&forward_sites, recomputation_key(facts, running.layer), site);
    }
    return (struct placing){site, .holder = of_task[facts.task].holder};
}

/*
 * Checkpointing runs forward code again, inside whichever node first misses a tensor. That work belongs where it first
 * ran, and so do the nodes that it makes.
 */
static uint32_t site_of_recomputation(const struct caller *caller, struct frame_facts facts, uint32_t node_site) {
    uint32_t layer = running_in(caller, facts).layer;
    uint32_t site = (uint32_t)map_get(&forward_sites, recomputation_key(facts, layer));
    if (!site || facts.is_checkpointed)
        site = variant_site(site ? site : caller->site, layer ? layer : variant_layer(node_site), PHASE_FORWARD);
    autograd_note_forward(site);
    return site;
}

static struct placing place_backward(const struct caller *caller, struct frame_facts facts, uint32_t node_site) {
    static __thread uint32_t latest_site;
    struct placing placing = {node_site, .holder = facts.task == TASK_WEIGHTS ? HOLDER_WEIGHTS : HOLDER_GRADIENTS,
                              .is_backward = true};
    if (facts.task == TASK_MODULE || facts.is_checkpointed) {
        placing.site = site_of_recomputation(caller, facts, node_site);
        placing.holder = HOLDER_ACTIVATIONS;
    } else if (facts.has_user_frame) {
        placing.site = variant_site(caller->site, variant_layer(node_site), PHASE_NONE);
    } else if (node_site) {
        latest_site = node_site;
    } else if (!(caller->function && caller->function->traits & TRAIT_COLLECTIVE)) {
        /* A gradient is added to its parameter's by a node without a number, right after the node that made it. */
        placing.layer = variant_layer(latest_site);
    }
    return placing;
}

static struct placing place(const struct caller *caller) {
    uint32_t node_site;
    struct frame_facts facts = frames_facts(caller);
    if (autograd_is_in_backward(&node_site))
        return place_backward(caller, facts, node_site);
    return caller->site ? place_forward(caller, facts) : (struct placing){0};
}

static bool see_object(struct module *module) {
    if (strcmp(module->soname, "libc10.so") == 0 && !is_grad_enabled)
        STORE(is_grad_enabled, dynamic_address(&module->dynamic, span_of("_ZN3c108GradMode10is_enabledEv")));
    else if (strcmp(module->soname, "libc10_cuda.so") == 0)
        allocator_hook(module);
    else if (strcmp(module->soname, "libtorch_python.so") == 0)
        items_hook(module);
    if (strcmp(module->soname, "libtorch_cpu.so") != 0)
        return false;
    autograd_hook(module);
    items_find_functions(module);
    return true;
}

static void after_fork(void) {
    map_clear(&forward_sites);
    frames_after_fork();
    modules_after_fork();
    autograd_after_fork();
}

const struct framework pytorch_framework = {see_object, place, .after_fork = after_fork};
