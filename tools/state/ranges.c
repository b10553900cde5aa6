#include "tools/state/ranges.h"

enum {
    MAX_OPEN = 1 << 16,
    MAX_STARTED = 1024,
    MAX_NAMES = 1 << 14,
    LONGEST_NAME = 256,
};

struct range_stack {
    uint32_t tid;
    size_t too_deep; /* open ranges beyond the limit */
    VECTOR(struct nvtx_range) open;
};

void range_tracker_init(struct range_tracker *tracker, const struct process *process, const struct dropped *dropped,
                        struct map *group_names) {
    *tracker = (struct range_tracker){.process = process, .group_names = group_names, .dropped = dropped};
    tracker->cut_ns = dropped->gaps.count ? dropped->period.start_ns : INT64_MAX;
}

static void close_range(struct range_tracker *tracker, struct nvtx_range *range, int64_t end_ns, bool has_end) {
    range->end_ns = end_ns > range->start_ns ? end_ns : range->start_ns;
    range->has_end = has_end;
    if (tracker->on_close)
        tracker->on_close(tracker->context, range);
    tracker->open_count--;
    free(range->name);
}

static void abandon_stack(struct range_tracker *tracker, struct range_stack *stack, int64_t end_ns) {
    while (stack->open.count)
        close_range(tracker, &stack->open.items[--stack->open.count], end_ns, false);
    stack->too_deep = 0;
}

static void remove_started(struct range_tracker *tracker, size_t at, int64_t end_ns, bool has_end) {
    struct nvtx_range *range = &tracker->started.items[at];
    close_range(tracker, range, end_ns, has_end);
    memmove(range, range + 1, (--tracker->started.count - at) * sizeof *range);
}

static void abandon_started(struct range_tracker *tracker, int64_t end_ns) {
    while (tracker->started.count)
        close_range(tracker, &tracker->started.items[--tracker->started.count], end_ns, false);
}

static void abandon_all(struct range_tracker *tracker, int64_t end_ns) {
    for (size_t i = 0; i < tracker->stacks.capacity; i++)
        if (tracker->stacks.entries[i].value)
            abandon_stack(tracker, tracker->stacks.entries[i].value, end_ns);
    abandon_started(tracker, end_ns);
}

/* The end of a range that was open before its lane's gap may lie in it. */
static void enter_gap(struct range_tracker *tracker, const struct lane_gap *gap) {
    struct range_stack *stack = map_get(&tracker->stacks, gap->lane);
    if (stack)
        abandon_stack(tracker, stack, gap->when.start_ns);
    for (size_t i = tracker->started.count; i-- > 0;)
        if (tracker->started.items[i].lane == gap->lane)
            remove_started(tracker, i, gap->when.start_ns, false);
}

static void pass_cut(struct range_tracker *tracker) {
    const struct dropped *dropped = tracker->dropped;
    if (tracker->gaps_passed == dropped->gaps.count) {
        /* Any thread can end a started range, so its end may lie in any gap. */
        abandon_started(tracker, dropped->period.start_ns);
        tracker->cut_ns = INT64_MAX;
        return;
    }
    enter_gap(tracker, &dropped->gaps.items[tracker->gaps_passed++]);
    tracker->cut_ns = tracker->gaps_passed < dropped->gaps.count
                          ? dropped->gaps.items[tracker->gaps_passed].when.start_ns
                          : dropped->period.end_ns;
}

static inline void pass_time(struct range_tracker *tracker, int64_t time_ns) {
    while (time_ns > tracker->cut_ns)
        pass_cut(tracker);
}

static struct range_stack *stack_of(struct range_tracker *tracker, const struct trace_event *event) {
    struct range_stack *stack = map_get(&tracker->stacks, event->lane);
    if (!stack)
        map_put(&tracker->stacks, event->lane, stack = allocate(sizeof *stack));
    if (stack->tid != event->tid)
        abandon_stack(tracker, stack, event->time_ns);
    stack->tid = event->tid;
    if (event->tid == tracker->process->pid)
        tracker->main_stack = stack;
    return stack;
}

static struct nvtx_range open_range(struct range_tracker *tracker, const struct trace_event *event, size_t depth) {
    int length = event->text.length < LONGEST_NAME ? (int)event->text.length : LONGEST_NAME;
    tracker->open_count++;
    return (struct nvtx_range){.name = string_format("%.*s", length, event->text.text),
                               .id = event->range_id,
                               .lane = event->lane,
                               .tid = event->tid,
                               .depth = (unsigned)depth,
                               .start_ns = event->time_ns};
}

static void push(struct range_tracker *tracker, const struct trace_event *event) {
    struct range_stack *stack = stack_of(tracker, event);
    if (stack->too_deep || tracker->open_count >= MAX_OPEN) {
        stack->too_deep++;
        return;
    }
    struct nvtx_range range = open_range(tracker, event, stack->open.count);
    *VECTOR_PUSH(stack->open) = range;
}

static void pop(struct range_tracker *tracker, const struct trace_event *event) {
    struct range_stack *stack = stack_of(tracker, event);
    if (stack->too_deep)
        stack->too_deep--;
    else if (stack->open.count)
        close_range(tracker, &stack->open.items[--stack->open.count], event->time_ns, true);
}

static void start(struct range_tracker *tracker, const struct trace_event *event) {
    if (tracker->started.count == MAX_STARTED)
        remove_started(tracker, 0, event->time_ns, false);
    *VECTOR_PUSH(tracker->started) = open_range(tracker, event, 0);
}

static void end(struct range_tracker *tracker, const struct trace_event *event) {
    for (size_t i = tracker->started.count; i-- > 0;) {
        if (tracker->started.items[i].id == event->range_id) {
            remove_started(tracker, i, event->time_ns, true);
            return;
        }
    }
}

void range_tracker_add_event(struct range_tracker *tracker, const struct trace_event *event) {
    pass_time(tracker, event->time_ns);
    if (event->kind == TRACE_RANGE_PUSH)
        push(tracker, event);
    else if (event->kind == TRACE_RANGE_POP)
        pop(tracker, event);
    else if (event->kind == TRACE_RANGE_START && event->range_id)
        start(tracker, event);
    else if (event->kind == TRACE_RANGE_END)
        end(tracker, event);
}

static void stack_free(void *stack) {
    free(((struct range_stack *)stack)->open.items);
    free(stack);
}

void range_tracker_finish(struct range_tracker *tracker) {
    pass_time(tracker, tracker->process->end_ns);
    abandon_all(tracker, tracker->process->end_ns);
    map_free(&tracker->stacks, stack_free);
    free(tracker->started.items);
}

static const char *innermost(const struct range_stack *stack, uint32_t tid) {
    return stack && stack->tid == tid && stack->open.count ? stack->open.items[stack->open.count - 1].name : NULL;
}

const char *range_tracker_name(struct range_tracker *tracker, const struct call *call) {
    pass_time(tracker, call->start_ns);
    const char *name = innermost(map_get(&tracker->stacks, call->lane), call->tid);
    name = name ? name : innermost(tracker->main_stack, tracker->process->pid);
    return name || !tracker->started.count ? name : tracker->started.items[tracker->started.count - 1].name;
}

const char *range_tracker_group(struct range_tracker *tracker, const struct call *call) {
    struct map *names = tracker->group_names;
    const char *name = names ? range_tracker_name(tracker, call) : NULL;
    if (!name)
        return NULL;
    uint64_t key = map_key(span_of(name));
    char *kept = map_get(names, key);
    if (!kept && names->count < MAX_NAMES)
        map_put(names, key, kept = string_copy(name));
    return kept ? kept : "(further ranges)";
}
