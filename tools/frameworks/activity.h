/* What a stack says that the program was doing. */
#pragma once

#include "tools/frameworks/framework.h"
#include "tools/symbols/layers.h"

/* These accept NULL. */
bool stack_is_loading_data(const struct stack *stack);
bool stack_awaits_workers(const struct stack *stack); /* of a loader */
bool stack_awaits_process(const struct stack *stack);
bool stack_awaits_future(const struct stack *stack);
bool stack_awaits_ranks(const struct stack *stack);
bool stack_awaits_task(const struct stack *stack);   /* an idle worker of a pool or a loader */
bool stack_is_exiting(const struct stack *stack);    /* Python has left the program's own code for good */
bool stack_runs_notebook(const struct stack *stack); /* one of its cells */
bool stack_is_compiling(const struct stack *stack);
bool stack_is_saving(const struct stack *stack);

/* What the stack alone says, for work whose site has no phase. */
enum phase stack_phase(const struct stack *stack);

/* These go by names, and accept NULL too. */
bool stack_makes_kv_cache(const struct stack *stack);
bool stack_gathers_results(const struct stack *stack);

/* In attention's own code, and not in a layer inside it such as a projection. */
bool is_in_attention(const struct stack *stack, const struct model_layer *layer);

/* The call of a framework that a stack lies in. What repeats inside one such call is no step. */
struct scope {
    enum {
        SCOPE_NONE,
        SCOPE_MODEL,
        SCOPE_BACKWARD,
        SCOPE_BUILDING, /* a constructor, a move or conversion of weights, a compiler, or an optimizer */
    } kind;
    bool may_loop;              /* the model has layers or the user's code in it */
    const struct stack *caller; /* the frame that made the outermost call of a model; NULL for the other kinds */
};

struct scope stack_scope(const struct stack *stack);

/* The line that called an optimizer's step(), or NULL. */
const struct site *stack_caller_of_optimizer(const struct stack *stack);

bool stack_starts_backward(const struct stack *stack);

/* In an event loop, a socket or a prompt: there is nothing to do until somebody asks. */
bool stack_is_awaiting_request(const struct stack *stack);
