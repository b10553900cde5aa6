/* What a cuDNN execution plan runs: its graph, its engine and the engine's knobs. */
#pragma once

#include "tools/base/text.h"
#include "tools/state/attribute.h"

enum {
    MAX_KNOBS = 32
};

struct knob {
    int64_t type, value;
};

struct plan {
    const struct object *graph; /* NULL when unknown, as for a plan that was loaded from JSON */
    int64_t engine, workspace;  /* -1 when unknown */
    int64_t heuristic_mode;     /* that proposed the engine, or -1 */
    size_t knob_count;
    struct knob knobs[MAX_KNOBS]; /* by type */
};

void plan_decode(struct plan *plan, const struct object *object);

/* Adds the tag that cuDNN's frontend prints, such as "eng23_k2=1". The engine must be known. */
void plan_add_tag(struct text *text, const struct plan *plan);

/* The cudnnBackendDescriptorType_t that an object was created with; unknown for other objects. */
struct value backend_type(const struct object *object);

/* Whether it was set through the backend API, and whether that is over. Both accept NULL. */
bool backend_is_set(const struct object *object);
bool backend_is_final(const struct object *object);
