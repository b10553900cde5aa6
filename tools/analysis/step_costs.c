#include "tools/analysis/step_costs.h"

enum {
    MAX_CAUSES = 1 << 15
};

void step_costs_begin_step(struct step_costs *costs, int64_t start_ns, uint64_t expected) {
    uint64_t size = expected / COST_PERIODS + 1;
    if (costs->periods[costs->period].steps == size && costs->period < COST_PERIODS - 1)
        costs->period++;
    if (!costs->periods[costs->period].steps++)
        costs->periods[costs->period].when.start_ns = start_ns;
    costs->periods[costs->period].when.end_ns = start_ns + 1;
    costs->steps++;
}

static struct cause *add_cause(struct step_costs *costs, uint64_t key, struct cause wanted) {
    struct cause *cause = allocate(sizeof *cause);
    map_put(&costs->by_key, key, *VECTOR_PUSH(costs->causes) = cause);
    *cause = wanted;
    return cause;
}

static void add_amount(struct step_costs *costs, struct cause *cause, int64_t time_ns, int64_t amount) {
    size_t period = costs->period;
    while (period && costs->periods[period].when.start_ns > time_ns)
        period--;
    cause->amounts[period] = time_clamp((__int128)cause->amounts[period] + amount);
    cause->steps += cause->last_step != costs->steps;
    cause->last_step = costs->steps;
    cause->counts[period]++;
}

struct cause *step_costs_add(struct step_costs *costs, enum cause_kind kind, const struct op *op,
                             const struct stack *stack, int64_t time_ns, int64_t amount) {
    uint64_t key = (op ? (uintptr_t)op : (uintptr_t)stack) << 3 | kind;
    struct cause *cause = map_get(&costs->by_key, key);
    if (!cause && costs->causes.count - costs->kernel_count < (op ? MAX_CAUSES / 2 : MAX_CAUSES))
        cause = add_cause(costs, key, (struct cause){.kind = kind, .op = op, .stack = stack});
    if (cause)
        add_amount(costs, cause, time_ns, amount);
    return cause;
}

void step_costs_add_kernel(struct step_costs *costs, const struct cause *within, const struct kernel *kernel,
                           const struct stack *stack, int64_t time_ns, int64_t ns) {
    const void *parts[] = {within, kernel, stack};
    uint64_t key = map_key((struct span){(const char *)parts, sizeof parts}) << 3 | CAUSE_KERNEL;
    struct cause *cause = map_get(&costs->by_key, key);
    if (!cause && costs->kernel_count < MAX_CAUSES) {
        cause = add_cause(costs, key,
                          (struct cause){.kind = CAUSE_KERNEL, .stack = stack, .kernel = kernel, .within = within});
        costs->kernel_count++;
    }
    if (cause)
        add_amount(costs, cause, time_ns, ns);
}

static bool holds_period(const struct step_costs *costs, struct interval when, size_t period) {
    return costs->periods[period].when.start_ns >= when.start_ns && costs->periods[period].when.end_ns <= when.end_ns;
}

struct launches {
    double count, ns;
};

static struct launches launches_in(const struct step_costs *costs, const struct cause *cause, struct interval when) {
    struct launches sum = {0};
    for (size_t i = 0; i <= costs->period; i++)
        if (holds_period(costs, when, i))
            sum = (struct launches){sum.count + cause->counts[i], sum.ns + (double)cause->amounts[i]};
    return sum;
}

struct kernel_rise step_costs_top_kernel(const struct step_costs *costs, const struct cause *within,
                                         struct interval when, struct interval baseline) {
    struct kernel_rise top = {0};
    double most = 0;
    for (size_t i = 0; i < costs->causes.count; i++) {
        const struct cause *cause = costs->causes.items[i];
        if (cause->within != within)
            continue;
        /* The last measurement may be the window that the change opened, a little before the steps show it. */
        size_t last = costs->period;
        while (last && !cause->counts[last])
            last--;
        int64_t since_ns = costs->periods[last].when.start_ns;
        struct interval since = {since_ns < when.start_ns ? since_ns : when.start_ns, when.end_ns};
        struct launches before =
            launches_in(costs, cause, interval_overlap(baseline, (struct interval){INT64_MIN, since.start_ns}));
        struct launches after = launches_in(costs, cause, since);
        if (before.count <= 0 && since_ns < when.start_ns)
            continue;
        double before_ns = before.count > 0 ? before.ns / before.count : 0, more = after.ns - after.count * before_ns;
        if (more > most) {
            most = more;
            top = (struct kernel_rise){cause, (int64_t)before_ns, (int64_t)(after.ns / after.count)};
        }
    }
    return top;
}

int64_t cause_mean(const struct step_costs *costs, const struct cause *cause, struct interval when) {
    __int128 amount = 0;
    uint64_t steps = 0;
    for (size_t i = 0; cause && i <= costs->period; i++)
        if (holds_period(costs, when, i)) {
            amount += cause->amounts[i];
            steps += costs->periods[i].steps;
        }
    return steps ? time_clamp(amount / steps) : 0;
}

const struct cause *step_costs_top(const struct step_costs *costs, enum cause_kind kind, struct interval when,
                                   struct interval baseline) {
    const struct cause *top = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < costs->causes.count; i++) {
        const struct cause *cause = costs->causes.items[i];
        int64_t more = cause->kind == kind ? cause_mean(costs, cause, when) - cause_mean(costs, cause, baseline) : 0;
        if (more > most) {
            most = more;
            top = cause;
        }
    }
    return top;
}

void step_costs_free(struct step_costs *costs) {
    map_free(&costs->by_key, free);
    free(costs->causes.items);
}
