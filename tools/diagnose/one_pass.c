#include "tools/diagnose/one_pass.h"

#include "tools/diagnose/framework.h"

enum {
    MOST_LAYERS = 2048, /* a recurrent network has one for each position */
    MOST_NATIVE_LAYERS = 256,
    MOST_OWN_TURNS = 4, /* the input, the loss, and a model of several parts */
};

static const char outside, building;

static const void *caller_of(struct one_pass *pass, const struct call *call) {
    const void *caller = map_get(&pass->callers, call->site);
    if (!caller) {
        const struct stack *stack = call_stack(call);
        caller = stack_caller_of_model(stack);
        caller = caller ? caller : stack_is_building_model(stack) ? &building : &outside;
        map_put(&pass->callers, call->site, (void *)caller);
    }
    return caller;
}

static void count_turn(uint64_t *turns, uint64_t *last, uint64_t turn) {
    *turns += *last != turn;
    *last = turn;
}

void one_pass_add_call(struct one_pass *pass, const struct inquiry *inquiry, const struct call *call) {
    uint64_t turn = inquiry->pass->step_costs->steps;
    if (turn > MOST_LAYERS || call->depth || call->site & SITE_BACKWARD)
        return;
    pass->has_prelude |= !turn && call_traits(call) & (TRAIT_LAUNCH | TRAIT_COMPUTE);
    if (call_traits(call) & (TRAIT_WAIT | TRAIT_COPY))
        count_turn(&pass->rest_turns, &pass->last_rest, turn);
    const void *caller = caller_of(pass, call);
    if (caller == &building)
        return;
    if (caller == &outside || caller != pass->caller)
        count_turn(&pass->own_turns, &pass->last_own, turn);
    pass->caller = caller;
}

bool one_pass_finish(struct one_pass *pass, const struct inquiry *inquiry) {
    uint64_t turns = inquiry->pass->result->steps.count;
    map_free(&pass->callers, NULL);
    if (turns <= MOST_LAYERS && pass->own_turns <= MOST_OWN_TURNS)
        return true;
    return turns <= MOST_NATIVE_LAYERS && pass->has_prelude && pass->rest_turns <= MOST_OWN_TURNS &&
           framework_of_process(inquiry->process) == FRAMEWORK_NONE;
}
