/* TensorFlow: the line, layer and phase of each piece of work, and what each tensor is for. */
#include "common/glob.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/tensorflow/functions.h"
#include "shim/frameworks/tensorflow/nodes.h"
#include "shim/frameworks/tensorflow/pool.h"
#include "shim/stacks/variants.h"

/* Generators and py_functions. */
static const struct callbacks callbacks = {
    "*/tensorflow/python/eager/execute.py */tensorflow/python/ops/gen_*_ops.py */tensorflow/python/framework/ops.py",
    "*/tensorflow/python/ops/script_ops.py"};

/* A thread with frames of its own runs an eager operation, or a function that needs no other thread. */
static struct placing place(const struct caller *caller) {
    static const uint8_t holders[PHASES] = {
        [PHASE_NONE] = HOLDER_TENSORS,
        [PHASE_FORWARD] = HOLDER_ACTIVATIONS,
        [PHASE_BACKWARD] = HOLDER_GRADIENTS,
        [PHASE_OPTIMIZER] = HOLDER_OPTIMIZER,
    };
    struct running_function function = functions_running();
    bool is_elsewhere = caller->site && site_plain(caller->site) != function.site;
    if (caller->function && caller->function->traits & (TRAIT_LAUNCH | TRAIT_GRAPH_LAUNCH | TRAIT_COMPUTE))
        functions_count_work(!is_elsewhere);
    if (is_elsewhere)
        return (struct placing){.site = caller->site};
    if (caller->function && caller->function->traits & TRAIT_LOADS_CODE)
        functions_note_loaded_code();
    struct node_place node = nodes_current(function.model);
    if (!function.model)
        return (struct placing){.has_no_line = node.is_in_node};
    return (struct placing){variant_site(function.site, node.layer ? node.layer : function.model, node.phase),
                            .holder = holders[node.phase]};
}

static bool see_object(struct module *module) {
    bool is_core = globs_match("libtensorflow_framework.so*", ' ', span_of(module->soname));
    if (is_core) {
        STORE(site_callbacks, &callbacks);
        nodes_hook(module);
        pool_hook(module);
    }
    if (globs_match("*tensorflow* _pywrap_tfe.so", ' ', span_of(module->soname)))
        functions_hook(module);
    return is_core;
}

static void after_fork(void) {
    functions_after_fork();
    nodes_after_fork();
    pool_after_fork();
}

const struct framework tensorflow_framework = {see_object, place, .after_fork = after_fork};
