/* Makes recorded calls again, each after the calls that built the objects that it names. */
#pragma once

#include "tools/repro/arguments.h"

struct variable {
    const char *name;
    bool is_destroyed;
    int64_t set_until_ns; /* when the latest setting that it has had was made */
};

/* Writes all that the call depends on, and fills in `function` and `expressions`. */
void replay_prepare(struct replay *replay, const struct call *call);

/* "function(a, b)". */
const char *replay_expression(const struct replay *replay);

/* Writes a kept call, with `subject` for its object. */
void replay_record(struct program *program, const struct record *record, const char *subject);

/* The same for an earlier stage, whose outputs later calls use. */
void replay_stage(struct program *program, const struct record *record);
/* The variable that holds an object, which is built at its first use. */
struct variable *replay_object(struct program *program, const struct object *object, struct span name);
