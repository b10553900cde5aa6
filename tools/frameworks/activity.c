#include "tools/frameworks/activity.h"

#include "tools/base/pattern.h"

static bool has_any(const char *text, const char *const *marks, size_t count) {
    for (size_t i = 0; text && i < count; i++)
        if (strstr(text, marks[i]))
            return true;
    return false;
}

static bool is_named(const struct site *frame, const char *functions) {
    return frame->function && name_matches(frame->function, functions);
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

/* Among the frames that the user's innermost line has called. */
static bool has_called(const struct stack *stack, const char *file) {
    for (; stack && stack->frame->is_installed; stack = stack->outer)
        if (strstr(stack->frame->file, file) && !is_named(stack->frame, "run|_bootstrap|_main|spawn_main"))
            return true;
    return false;
}

bool stack_awaits_process(const struct stack *stack) {
    return has_called(stack, "/multiprocessing/") || has_called(stack, "/subprocess.py");
}

bool stack_awaits_future(const struct stack *stack) {
    return has_called(stack, "/concurrent/futures/");
}

bool stack_awaits_ranks(const struct stack *stack) {
    return stack && frame_roles(stack->frame) & FRAME_AWAITS_RANKS;
}

bool stack_awaits_task(const struct stack *stack) {
    static const char *const waits[] = {"/selectors.py", "/threading.py", "/queue.py", "/multiprocessing/"},
                             *const pools[] = {"/multiprocessing/pool.py", "/concurrent/futures/"};
    for (; stack && stack->frame->is_installed; stack = stack->outer) {
        if (frame_roles(stack->frame) & FRAME_AWAITS_TASK ||
            (has_any(stack->frame->file, pools, COUNT_OF(pools)) && is_named(stack->frame, "?(_|_process_)worker")))
            return true;
        if (!has_any(stack->frame->file, waits, COUNT_OF(waits)))
            break;
    }
    return false;
}

/* A program starts in a module's code, a thread in its bootstrap. What Python calls at exit has neither under it. */
bool stack_is_exiting(const struct stack *stack) {
    if (!stack || !stack->site->is_installed)
        return false;
    while (stack->outer)
        stack = stack->outer;
    return stack->frame->function_line && !is_named(stack->frame, "<module>|_run_module_as_main|_bootstrap");
}

bool stack_runs_notebook(const struct stack *stack) {
    for (; stack; stack = stack->outer)
        if (span_starts(span_of(stack->frame->label), "cell "))
            return true;
    return false;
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
    static const char *const files[] = {"/selectors.py",    "/socket.py", "/socketserver.py", "/zmq/",
                                        "/prompt_toolkit/", "/_pyrepl/",  "/grpc/_server.py"},
                             *const prompts[] = {"input(", "stdin"};
    if (!stack || stack_is_loading_data(stack) || has_called(stack, "/http/client.py"))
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
