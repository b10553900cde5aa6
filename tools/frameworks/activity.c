#include "tools/frameworks/activity.h"

static bool has_any(const char *text, const char *const *marks, size_t count) {
    for (size_t i = 0; text && i < count; i++)
        if (strstr(text, marks[i]))
            return true;
    return false;
}

/* Importing a package is not using it. */
static bool passes_through(const struct stack *stack, enum frame_role role) {
    bool is_inside = false;
    for (; stack && (!is_inside || stack->frame->is_installed); stack = stack->outer)
        is_inside = !strstr(stack->frame->file, "importlib") && (is_inside || frame_roles(stack->frame) & role);
    return is_inside;
}

bool stack_is_loading_data(const struct stack *stack) {
    return passes_through(stack, FRAME_LOADS_DATA);
}

bool stack_awaits_workers(const struct stack *stack) {
    static const char *const files[] = {"/selectors.py", "/threading.py", "/multiprocessing/"};
    return stack_is_loading_data(stack) && has_any(stack->frame->file, files, COUNT_OF(files));
}

bool stack_is_compiling(const struct stack *stack) {
    return passes_through(stack, FRAME_COMPILES);
}

bool stack_is_saving(const struct stack *stack) {
    return passes_through(stack, FRAME_SAVES);
}

static bool builds_model(const struct stack *stack) {
    /* A package's constructor may have the whole program inside it, as that of a forked process does. */
    for (const struct stack *at = stack; at; at = at->outer)
        if (at->frame->function && !strcmp(at->frame->function, "__init__") &&
            (at == stack || !at->frame->is_installed))
            return true;
    return passes_through(stack, FRAME_BUILDS);
}

bool stack_starts_backward(const struct stack *stack) {
    return stack && frame_roles(stack->frame) & FRAME_STARTS_BACKWARD;
}

struct scope stack_scope(const struct stack *stack) {
    struct scope model = {0};
    unsigned modules = 0;
    bool has_users_code = false;
    if (stack_starts_backward(stack))
        return model;
    for (const struct stack *at = stack; at; at = at->outer) {
        unsigned roles = frame_roles(at->frame);
        if (roles & FRAME_RUNS_BACKWARD)
            return (struct scope){.kind = SCOPE_BACKWARD};
        if (roles & FRAME_TRACES_CODE)
            return (struct scope){.kind = SCOPE_BUILDING};
        modules += (roles & FRAME_CALLS_LAYER) != 0;
        has_users_code |= !(roles & FRAME_IS_PLUMBING);
        if (roles & FRAME_CALLS_MODEL && at->outer)
            model = (struct scope){SCOPE_MODEL, modules > 1 || has_users_code, at->outer};
    }
    return model.kind || !builds_model(stack) ? model : (struct scope){.kind = SCOPE_BUILDING};
}

enum phase stack_phase(const struct stack *stack) {
    struct scope scope = stack_scope(stack);
    return scope.kind == SCOPE_BACKWARD || stack_starts_backward(stack) ? PHASE_BACKWARD
           : scope.kind == SCOPE_MODEL                                  ? PHASE_FORWARD
           : passes_through(stack, FRAME_STEPS_OPTIMIZER)               ? PHASE_OPTIMIZER
                                                                        : PHASE_NONE;
}

const struct site *stack_caller_of_optimizer(const struct stack *stack) {
    const struct site *line = NULL;
    for (; stack && stack->outer; stack = stack->outer)
        if (frame_roles(stack->frame) & FRAME_STEPS_OPTIMIZER)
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

bool stack_makes_kv_cache(const struct stack *stack) {
    for (; stack; stack = stack->outer) {
        const char *name = stack->frame->function;
        if ((name && (strcasestr(name, "kv_cache") || strcasestr(name, "kvcache"))) ||
            strstr(stack->frame->file, "transformers/cache_utils.py"))
            return true;
    }
    return false;
}

bool stack_gathers_results(const struct stack *stack) {
    for (; stack; stack = stack->outer)
        if (frame_roles(stack->frame) & FRAME_GATHERS_RESULTS)
            return true;
    return false;
}

static bool names_attention(const char *name) {
    return name && (strcasestr(name, "attention") || strcasestr(name, "attn"));
}

bool is_in_attention(const struct stack *stack, const struct model_layer *layer) {
    if (layer && names_attention(layer->type))
        return true;
    for (; stack && !(frame_roles(stack->frame) & FRAME_CALLS_LAYER); stack = stack->outer)
        if (names_attention(stack->frame->function))
            return true;
    return false;
}
