/* What cuDNN's backend descriptors need beyond a replay of their setters. */
#pragma once

#include "tools/repro/program.h"

bool backend_is_finished_plan(const struct object *object);

/*
 * The heuristics may answer differently elsewhere, so a plan gets the traced engine by its index and knobs. If the
 * setting is that of the plan's configuration, the first gives the plan's graph, and otherwise NULL. Given that graph's
 * variable, the second builds a configuration and returns the call that sets it.
 */
const struct object *backend_pinned_graph(const struct object *plan, const struct record *setting);
const char *backend_pinned_setting(struct program *program, const struct object *plan, const struct record *setting,
                                   const char *name, const char *graph);

/* For an object that a getter filled in: asks the getter's subject, whose variable is `source`, again. */
void backend_fill(struct program *program, const struct object *object, const char *name, const char *source);

/* An array of new descriptors for a call of cudnnBackendGetAttribute to fill in. */
const char *backend_answer_slots(struct program *program, const struct arguments *arguments, int64_t count);
