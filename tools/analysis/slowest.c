#include "tools/analysis/slowest.h"

static int compare_launches(const void *left, const void *right) {
    const struct timed_launch *a = left, *b = right;
    int order = COMPARE(b->activity.duration_ns, a->activity.duration_ns);
    return order ? order : COMPARE(a->order, b->order);
}

static void keep_slowest(void *context, const struct pass *pass) {
    struct slowest *slowest = context;
    (void)pass;
    VECTOR_SORT(slowest->launches, compare_launches);
    if (slowest->launches.count < slowest->limit)
        return;
    slowest->launches.count = slowest->limit;
    slowest->threshold_ns = slowest->launches.items[slowest->limit - 1].activity.duration_ns;
}

static void take_event(void *context, const struct pass *pass, const struct trace_event *event) {
    struct slowest *slowest = context;
    if (event->kind != TRACE_ACTIVITY || !pass->attribution->kernel ||
        event->activity.duration_ns <= slowest->threshold_ns)
        return;
    *VECTOR_PUSH(slowest->launches) =
        (struct timed_launch){pass->process, event->activity, *pass->attribution, slowest->seen++, NULL};
    if (slowest->launches.count == 2 * slowest->limit)
        keep_slowest(slowest, pass);
}

struct observer slowest_observer(struct slowest *slowest, size_t limit) {
    *slowest = (struct slowest){.limit = limit < MAX_SLOWEST ? limit : MAX_SLOWEST, .threshold_ns = -1};
    return (struct observer){.context = slowest, .event = take_event, .end_process = keep_slowest};
}

void slowest_find_steps(struct slowest *slowest, const struct analysis *analysis) {
    for (size_t i = 0; i < slowest->launches.count; i++)
        for (size_t j = 0; j < analysis->processes.count; j++)
            if (analysis->processes.items[j].process == slowest->launches.items[i].process)
                slowest->launches.items[i].steps = &analysis->processes.items[j].steps;
}
