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

void step_costs_add(struct step_costs *costs, enum cause_kind kind, const struct op *op, const struct stack *stack,
                    int64_t time_ns, int64_t amount) {
    uint64_t key = (op ? (uintptr_t)op : (uintptr_t)stack) << 3 | kind;
    struct cause *cause = map_get(&costs->by_key, key);
    if (!cause) {
        if (costs->causes.count >= (op ? MAX_CAUSES / 2 : MAX_CAUSES))
            return;
        map_put(&costs->by_key, key, *VECTOR_PUSH(costs->causes) = cause = allocate(sizeof *cause));
        *cause = (struct cause){.kind = kind, .op = op, .stack = stack};
    }
    size_t period = costs->period;
    while (period && costs->periods[period].when.start_ns > time_ns)
        period--;
    cause->amounts[period] = time_clamp((__int128)cause->amounts[period] + amount);
    cause->steps += cause->last_step != costs->steps;
    cause->last_step = costs->steps;
}

int64_t cause_mean(const struct step_costs *costs, const struct cause *cause, struct interval when) {
    __int128 amount = 0;
    uint64_t steps = 0;
    for (size_t i = 0; cause && i <= costs->period; i++)
        if (costs->periods[i].when.start_ns >= when.start_ns && costs->periods[i].when.end_ns <= when.end_ns) {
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
