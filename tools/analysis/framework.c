#include "tools/analysis/framework.h"

static const struct {
    const char *name, *marks[2]; /* in the path of one of its files */
} frameworks[FRAMEWORKS] = {
    [FRAMEWORK_NONE] = {"the program", {0}},
    [FRAMEWORK_PYTORCH] = {"PyTorch", {"/torch/", "libtorch"}},
    [FRAMEWORK_TENSORFLOW] = {"TensorFlow", {"/tensorflow/", "libtensorflow"}},
    [FRAMEWORK_JAX] = {"JAX", {"/jaxlib/", "/jax/"}},
};

const char *framework_name(enum framework framework) {
    return frameworks[framework].name;
}

static bool has_any(const char *text, const char *const *marks, size_t count) {
    for (size_t i = 0; text && i < count; i++)
        if (strstr(text, marks[i]))
            return true;
    return false;
}

static bool belongs_to(const char *path, enum framework framework) {
    return has_any(path, frameworks[framework].marks, COUNT_OF(frameworks->marks));
}

bool process_uses(const struct process *process, enum framework framework) {
    const char *stated = note_text(process->identity, FIELD(process, framework));
    if (stated)
        return !strcmp(stated, framework_name(framework));
    for (size_t i = 0; i < process->catalog.notes.count; i++) {
        const struct note *note = process->catalog.notes.items[i];
        if (note_is(note, NOTE(library))
                ? belongs_to(note_text(note, FIELD(library, requested_by)), framework)
                : note_is(note, NOTE(load)) && (belongs_to(note_text(note, FIELD(load, name)), framework) ||
                                                belongs_to(note_text(note, FIELD(load, requested_by)), framework)))
            return true;
    }
    return false;
}

enum framework framework_of_process(const struct process *process) {
    for (enum framework framework = FRAMEWORK_PYTORCH; framework < FRAMEWORKS; framework++)
        if (process_uses(process, framework))
            return framework;
    return FRAMEWORK_NONE;
}

enum framework framework_of_stack(const struct stack *stack) {
    for (; stack; stack = stack->outer)
        for (enum framework framework = FRAMEWORK_PYTORCH; framework < FRAMEWORKS; framework++)
            if (belongs_to(stack->frame->file, framework))
                return framework;
    return FRAMEWORK_NONE;
}

/* Importing a package is not using it. */
static bool passes_through(const struct stack *stack, const char *const *folders, size_t count) {
    bool is_inside = false;
    for (; stack && (!is_inside || stack->frame->is_installed); stack = stack->outer)
        is_inside =
            !strstr(stack->frame->file, "importlib") && (is_inside || has_any(stack->frame->file, folders, count));
    return is_inside;
}

bool stack_is_loading_data(const struct stack *stack) {
    static const char *const loaders[] = {"torch/utils/data/", "/torchdata/", "tensorflow/python/data/", "/grain/"};
    return passes_through(stack, loaders, COUNT_OF(loaders));
}

bool stack_is_compiling(const struct stack *stack) {
    static const char *const compilers[] = {"/triton/", "torch/_inductor/", "torch/_dynamo/convert_frame"};
    return passes_through(stack, compilers, COUNT_OF(compilers));
}

static bool is_function(const struct site *frame, const char *name) {
    return frame->function && !strcmp(frame->function, name);
}

static bool calls_model(const struct site *frame) {
    static const char *const layers[] = {"/layers/layer.py", "/base_layer.py", "/flax/", "/haiku/", "/equinox/"};
    return is_function(frame, "_call_impl") || (is_function(frame, "forward") && strstr(frame->file, ".py")) ||
           has_any(frame->file, layers, COUNT_OF(layers));
}

static bool builds_model(const struct stack *stack) {
    static const char *const builders[] = {"torch/optim/", "torch/nn/init.py", "torch/nn/modules/module.py",
                                           "/modeling_utils.py"};
    /* A package's constructor may have the whole program inside it, as that of a forked process does. */
    for (const struct stack *at = stack; at; at = at->outer)
        if (is_function(at->frame, "__init__") && (at == stack || !at->frame->is_installed))
            return true;
    return passes_through(stack, builders, COUNT_OF(builders));
}

bool stack_starts_backward(const struct stack *stack) {
    return stack && is_function(stack->frame, "_make_grads");
}

struct scope stack_scope(const struct stack *stack) {
    struct scope model = {0};
    unsigned modules = 0;
    bool has_users_code = false;
    if (stack_starts_backward(stack))
        return model;
    for (const struct stack *at = stack; at; at = at->outer) {
        if (is_function(at->frame, "_engine_run_backward"))
            return (struct scope){.kind = SCOPE_BACKWARD};
        if (strstr(at->frame->file, "torch/_dynamo/convert_frame"))
            return (struct scope){.kind = SCOPE_BUILDING};
        modules += is_function(at->frame, "_call_impl");
        has_users_code |= !strstr(at->frame->file, "/torch/");
        if (calls_model(at->frame) && at->outer)
            model = (struct scope){SCOPE_MODEL, modules > 1 || has_users_code, at->outer};
    }
    return model.kind || !builds_model(stack) ? model : (struct scope){.kind = SCOPE_BUILDING};
}

const struct site *stack_caller_of_optimizer(const struct stack *stack) {
    const struct site *line = NULL;
    for (; stack && stack->outer; stack = stack->outer)
        if (strstr(stack->frame->file, "torch/optim/") &&
            (is_function(stack->frame, "step") || is_function(stack->frame, "wrapper")))
            line = stack->outer->frame;
    return line;
}

bool stack_is_awaiting_request(const struct stack *stack) {
    static const char *const files[] = {"/selectors.py", "/socket.py",       "/socketserver.py",
                                        "/zmq/",         "/prompt_toolkit/", "/_pyrepl/"},
                             *const prompts[] = {"input(", "stdin"};
    if (!stack || stack_is_loading_data(stack))
        return false;
    char *line = sites_source(stack->frame);
    bool waits = has_any(stack->frame->file, files, COUNT_OF(files)) || has_any(line, prompts, COUNT_OF(prompts));
    free(line);
    return waits;
}
