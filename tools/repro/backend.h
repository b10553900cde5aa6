/* What cuDNN's backend descriptors need beyond a replay of their setters. */
#pragma once

#include "tools/repro/program.h"

/* A telling name for a backend descriptor, such as "engine_config". For any other object, `otherwise`. */
struct span backend_name(struct program *program, const struct object *object, struct span otherwise);

bool backend_is_finished_plan(const struct object *object);

/*
 * The heuristics may answer differently elsewhere, so a plan gets the traced engine by its index and knobs. If the
 * setting is that of the plan's configuration, this builds one and returns the call that sets it. Otherwise NULL.
 */
const char *backend_pinned_setting(struct program *program, const struct object *plan, const struct record *setting,
                                   const char *name);

/* For an object that a getter filled in: the first builds the getter's subject, and the second asks it again. */
const char *backend_prepare_filling(struct program *program, const struct object *object);
void backend_fill(struct program *program, const struct object *object, const char *name, const char *source);

/* An array of new descriptors for a call of cudnnBackendGetAttribute to fill in. */
const char *backend_answer_slots(struct program *program, const struct arguments *arguments, int64_t count);
