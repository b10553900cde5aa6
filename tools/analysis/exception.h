/* The uncaught exception that ended a Python program. */
#pragma once

#include "tools/symbols/sites.h"

/* All zeros is none. Its texts are not escaped. */
struct uncaught {
    char *type, *message;
    const struct stack *stack; /* or NULL */
    int64_t time_ns;
};

/* The process must be loaded. */
struct uncaught exception_of(const struct process *process);
void exception_free(struct uncaught *exception);

/* "KeyError: no labels", cut short. The caller frees it. */
char *exception_headline(const struct uncaught *exception);
