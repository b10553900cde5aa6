/* One argument of a call, as a C expression. */
#pragma once

#include "tools/repro/program.h"

/* One call that is being written. */
struct replay {
    struct program *program;
    struct arguments arguments;
    const struct record *record; /* has the objects as the call found them; NULL for the chosen call */
    const char *subject;         /* the expression for the object that it creates or changes, or NULL */
    const char *function;
    const char *expressions[MAX_PARAMETERS];
    VECTOR(const struct object *) destroyed; /* arguments that the traced program had destroyed */

    /* One element of a parameter: a variable, or a bad handle as it was. It may write further calls first. */
    const char *(*handle_expression)(struct replay *replay, int parameter, size_t element, uint64_t handle);
};

/* Writes the declarations and the calls that the expression needs. */
const char *argument_expression(struct replay *replay, int index);
