/* What the variable of an object is called. */
#pragma once

#include "tools/repro/program.h"

/* A telling name for a backend descriptor, such as "engine_config". For any other object, `otherwise`. */
struct span object_name(struct program *program, const struct object *object, struct span otherwise);
