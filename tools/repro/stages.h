/* The earlier calls whose results a call works on, such as the analysis before a sparse solve. */
#pragma once

#include "tools/repro/program.h"

struct stages {
    struct map by_carrier; /* of struct history, by the handle of the object that holds their results */
};

/* Use it at a call's TRACE_END. */
void stages_add_call(struct stages *stages, const struct objects *objects, const struct call *call);
void stages_write(const struct stages *stages, struct program *program, const struct call *chosen);
void stages_free(struct stages *stages);
