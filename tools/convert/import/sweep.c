#include "tools/convert/import/sweep.h"

static struct recorded_scope *first_of_thread(const struct recorded_process *process, unsigned thread) {
    size_t low = 0, high = process->scopes.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (process->scopes.items[middle].thread < thread)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? process->scopes.items + low : process->scopes.items;
}

void sweep_start(struct sweep *sweep, struct frames *frames, const struct recorded_process *process, uint16_t thread) {
    sweep->frames = frames;
    sweep->forward_frames = NULL;
    sweep->next = first_of_thread(process, thread);
    sweep->end = first_of_thread(process, thread + 1U);
    sweep->functions.depth = sweep->operators.depth = sweep->ranges.depth = 0;
}

static void close_before(struct scope_stack *stack, int64_t time_ns) {
    while (stack->depth && stack->items[stack->depth - 1].scope->end_ns < time_ns)
        stack->depth--;
}

static void close_all_before(struct sweep *sweep, int64_t time_ns) {
    close_before(&sweep->functions, time_ns);
    close_before(&sweep->operators, time_ns);
    close_before(&sweep->ranges, time_ns);
}

static void follow_operator(struct sweep *sweep, struct open_scope *open, const struct open_scope *outer) {
    const struct recording *recording = sweep->frames->recording;
    struct recorded_scope *scope = open->scope;
    const char *name = recording_text(recording, scope->name);
    if (outer && outer->is_backward) {
        open->is_backward = true;
        open->backward_sequence_plus_one = outer->backward_sequence_plus_one;
    }
    if (scope->is_backward || strstr(name, "Backward") || strstr(name, "autograd::")) {
        open->is_backward = true;
        if (!open->backward_sequence_plus_one)
            open->backward_sequence_plus_one = scope->sequence_plus_one;
    }
    /* A collective's sizes are those of the record around it. */
    if (outer && outer->scope->inputs && recording_text_starts(recording, scope->name, RANGE_OF_COLLECTIVE)) {
        struct span inputs[INPUTS];
        recording_split_inputs(recording, outer->scope->inputs, inputs);
        scope->inputs = inputs[INPUT_ELEMENTS].length ? outer->scope->inputs : scope->inputs;
    }
    /* Operators that need no gradient carry the next one's number, so the last to have it is the right one. */
    if (sweep->forward_frames && !open->is_backward && scope->sequence_plus_one)
        map_put(sweep->forward_frames, scope->sequence_plus_one, (void *)((uintptr_t)sweep_frame(sweep) + 1));
}

static void open_scope(struct sweep *sweep, struct recorded_scope *scope) {
    struct scope_stack *stack = scope->sort == SCOPE_FUNCTION   ? &sweep->functions
                                : scope->sort == SCOPE_OPERATOR ? &sweep->operators
                                                                : &sweep->ranges;
    close_all_before(sweep, scope->start_ns + (scope->end_ns > scope->start_ns));
    if (scope->sort == SCOPE_MARK || stack->depth == COUNT_OF(stack->items))
        return;
    struct open_scope *open = &stack->items[stack->depth++];
    *open = (struct open_scope){.scope = scope};
    if (scope->sort == SCOPE_OPERATOR)
        follow_operator(sweep, open, stack->depth > 1 ? open - 1 : NULL);
}

void sweep_advance(struct sweep *sweep, int64_t time_ns) {
    while (sweep->next != sweep->end && sweep->next->start_ns <= time_ns)
        open_scope(sweep, sweep->next++);
    close_all_before(sweep, time_ns);
}

static uint32_t frame_of_stack(struct frames *frames, struct scope_stack *stack) {
    size_t known = stack->depth;
    while (known && !stack->items[known - 1].frame)
        known--;
    uint32_t frame = known ? stack->items[known - 1].frame : 0;
    for (struct open_scope *open = stack->items + known; open < stack->items + stack->depth; open++)
        frame = open->frame = open->scope->sort == SCOPE_RANGE ? frames_add_range(frames, frame, open->scope->name)
                                                               : frames_add_function(frames, frame, open->scope->name);
    return frame;
}

/* The profiler's own step starts on one line, and lasts through all the others. */
static text_id innermost_call_stack(const struct recording *recording, const struct scope_stack *stack) {
    for (size_t i = stack->depth; i-- > 0;)
        if (stack->items[i].scope->stack &&
            !recording_text_starts(recording, stack->items[i].scope->name, RANGE_OF_PROFILER))
            return stack->items[i].scope->stack;
    return 0;
}

uint32_t sweep_frame(struct sweep *sweep) {
    text_id stack = innermost_call_stack(sweep->frames->recording, &sweep->operators);
    if (sweep->functions.depth && !stack)
        return frame_of_stack(sweep->frames, &sweep->functions);
    stack = stack ? stack : innermost_call_stack(sweep->frames->recording, &sweep->ranges);
    return stack ? frames_add_stack(sweep->frames, stack) : frame_of_stack(sweep->frames, &sweep->ranges);
}
