/* Makes recorded calls again, each after the calls that built the objects that it names. */
#pragma once

#include "tools/repro/arguments.h"

struct variable {
    const char *name;
    bool is_destroyed;
};

/* Writes all that the call depends on, and fills in `function` and `expressions`. */
void replay_prepare(struct replay *replay, const struct call *call);

/* "function(a, b)". */
const char *replay_expression(const struct replay *replay);

/* Writes a kept call, with `subject` for its object. */
void replay_record(struct program *program, const struct record *record, const char *subject);

/* The variable that holds an object, which is built at its first use. */
struct variable *replay_object(struct program *program, const struct object *object, struct span name);
