/* What the steps of a process spent, by cause, in a few dozen periods of as many steps. All zeros is an empty one. */
#pragma once

#include "tools/analysis/ops.h"
#include "tools/state/interval.h"

enum {
    COST_PERIODS = 32
};

struct kernel;

enum cause_kind {
    CAUSE_DEVICE, /* nanoseconds of an operation, or of a stack's other kernels */
    CAUSE_KERNEL, /* of one kernel among those, where it was measured */
    CAUSE_COPY,   /* of a stack's copies, on the device */
    CAUSE_GAP,    /* of long stretches without a GPU call, by the stack of the work that followed */
    CAUSE_SAMPLE, /* of those stretches, by where Python was */
    CAUSE_MEMORY, /* bytes by which a stack's calls raised what was held */
};

struct cause {
    enum cause_kind kind;
    const struct op *op;       /* or NULL */
    const struct stack *stack; /* or NULL */
    uint64_t steps, last_step; /* in which it came up; the last is plus one */
    int64_t amounts[COST_PERIODS];

    /* Only for a kernel. */
    const struct kernel *kernel;
    const struct cause *within;
    uint32_t counts[COST_PERIODS];
};

struct step_costs {
    VECTOR(struct cause *) causes;
    struct map by_key;
    struct {
        struct interval when;
        uint64_t steps;
    } periods[COST_PERIODS];
    size_t period, kernel_count;
    uint64_t steps;
};

/* `expected` is about how many there will be. */
void step_costs_begin_step(struct step_costs *costs, int64_t start_ns, uint64_t expected);
/* Gives the cause, or NULL if there are too many. */
struct cause *step_costs_add(struct step_costs *costs, enum cause_kind kind, const struct op *op,
                             const struct stack *stack, int64_t time_ns, int64_t amount);
void step_costs_add_kernel(struct step_costs *costs, const struct cause *within, const struct kernel *kernel,
                           const struct stack *stack, int64_t time_ns, int64_t ns);

/* The kernel of a cause whose launches in `when` took most beyond what they took in `baseline`. */
struct kernel_rise {
    const struct cause *cause;   /* or NULL */
    int64_t before_ns, after_ns; /* of one launch. The first is 0 for a new kernel */
};
struct kernel_rise step_costs_top_kernel(const struct step_costs *costs, const struct cause *within,
                                         struct interval when, struct interval baseline);

/* For each step, over the periods whose steps all start within `when`. */
int64_t cause_mean(const struct step_costs *costs, const struct cause *cause, struct interval when);

/* The cause of a kind whose mean in `when` is furthest above that in `baseline`, which may be empty. Or NULL. */
const struct cause *step_costs_top(const struct step_costs *costs, enum cause_kind kind, struct interval when,
                                   struct interval baseline);
void step_costs_free(struct step_costs *costs);
