/* Two ranks have gone different ways through the program. Tells from their lines and steps which line to change. */
#pragma once

#include "tools/diagnose/finding.h"

/* Where a process was when its trace ends. */
struct whereabouts {
    const struct process *process;
    const struct stack *stack; /* or NULL */
    uint64_t steps;
    bool has_finished; /* its work: it has exited well, or is about to */
    bool has_failed, awaits_ranks;
};

/* One of the two, at the first point where they differ. */
struct party {
    const struct whereabouts *end;
    int64_t rank;
    size_t count;              /* of the ranks that did as it did */
    const struct stack *stack; /* where it went; NULL if it had finished */
    const char *collective;    /* that it called there, in words; or NULL */
    bool is_shared;            /* the other has been there too */
};

/*
 * Fails if their lines do not explain it. Otherwise it sets the finding's title, process, line and fix. `is_shifted`
 * says that the first came later to where the second went, and that the two collectives were taken for a pair.
 */
bool parting_explain(struct party first, struct party second, bool is_shifted, struct finding *finding);

/* Equal for stacks that go through the same lines of the user's. 0 without any. */
uint64_t stack_own_lines(const struct stack *stack);
