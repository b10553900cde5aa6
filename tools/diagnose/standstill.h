/* Whether a process that ends without GPU work, and outside any GPU call, had stopped making progress. */
#pragma once

#include "tools/diagnose/looks.h"
#include "tools/diagnose/pauses.h"

struct standstill {
    struct look look;         /* the last one of the wait */
    const struct task *stuck; /* in that look: the thread that should have given the GPU work. NULL without a look */
    bool is_busy[MAX_TASKS];  /* it has used the processor since the look before */
    int64_t since_ns, ns;     /* after the last sign of life */
    struct habit habit;       /* of earlier pauses at that place */
    const struct stack *last_launch; /* or NULL */
    bool is_at_work;                 /* it moves data or computes, as far as can be seen */
    bool may_be_idle;                /* it does not train, and has had work after waiting there */
    bool is_hang, is_doubtful;
};

/* The result is released with free(). The process must stay loaded while it is used. */
struct standstill *standstill_find(const struct pauses *pauses, const struct inquiry *inquiry);

static inline bool standstill_is_busy(const struct standstill *standstill, const struct task *task) {
    return standstill->is_busy[task - standstill->look.tasks];
}

/* Gives the finding its title, line, evidence and fix. */
void standstill_describe(const struct standstill *standstill, struct inquiry *inquiry, struct finding *finding);

/* Only the evidence of where the threads are, for a hang that is known otherwise. */
void standstill_list_threads(const struct standstill *standstill, struct finding *finding);
