/* Makes recorded calls again, each after the calls that built the objects that it names. */
#pragma once

#include "tools/repro/program.h"

struct variable {
    const char *name;
    bool is_destroyed;
};

/* One call that is being written. */
struct replay {
    struct program *program;
    struct arguments arguments;
    const struct record *record; /* has the objects as the call found them; NULL for the chosen call */
    const char *subject;         /* the expression for the object that it creates or changes, or NULL */
    const char *function;
    const char *expressions[MAX_PARAMETERS];
    VECTOR(const struct object *) destroyed; /* arguments that the traced program had destroyed */
};

/* Writes all that the call depends on, and fills in `function` and `expressions`. */
void replay_prepare(struct replay *replay, const struct call *call);

/* "function(a, b)". */
const char *replay_expression(const struct replay *replay);

/* Writes a kept call, with `subject` for its object. */
void replay_record(struct program *program, const struct record *record, const char *subject);

/* The variable that holds an object, which is built at its first use. */
struct variable *replay_object(struct program *program, const struct object *object, struct span name);

/* One element of a parameter: a variable, or a bad handle as it was. */
const char *replay_handle(struct replay *replay, int parameter, size_t element, uint64_t handle);
