/* Looks up rows of the generated tables. A row that is not found is empty. */
#pragma once

#include "common/signature.h"

/* A quick test that rules out almost every other symbol. */
static inline bool api_may_have(const char *name) {
    name += name[0] == '_' && name[1] == '_' ? 2 : 0;
    return (name[0] == 'c' && name[1] == 'u') ||
           (name[0] == 'n' && (name[1] == 'c' || (name[1] == 'v' && (name[2] == 'r' || name[2] == 'J'))));
}

struct span api_function(struct span name, unsigned version);
struct span api_type(struct span name, unsigned version);

/* The first function row whose name is not before `name`, and the one after a row. */
struct span api_function_from(struct span name);
struct span api_function_after(struct span row);

/* The export that cuGetProcAddress means by a name. */
struct span api_lookup(struct span name, unsigned cuda_version, bool per_thread);

/* The field of a row, counted from 0. */
struct span api_field(struct span row, int index);
