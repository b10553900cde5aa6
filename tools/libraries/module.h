/*
 * What the reader knows about one library beyond its description in common/api/. Each has a folder here, and only
 * those folders know functions by name. Every member may be left out. Lists end with zeros, and the first match counts.
 */
#pragma once

#include "tools/base/pattern.h"
#include "tools/libraries/op_rules.h"
#include "tools/libraries/operands.h"
#include "tools/libraries/symptoms.h"

struct op_pattern {
    const char *functions;
    enum op_purpose purpose;
    op_describer *describe;
    const char *kind;
};

struct optional_parameters {
    const char *functions, *parameters;
};

struct allowance {
    const char *makers;
    uint64_t alive; /* more handles than this may be a leak */
    bool holds_memory;
};

/* `functions` need what the earlier `stages` left in the object that both take as `carrier`. */
struct sequence {
    const char *functions, *stages, *carrier;
};

struct function_text {
    const char *functions, *text;
};

struct library_module {
    /* Operations. A function that computes and is not listed is named after itself. */
    const struct op_pattern *operations;
    op_describer *describe_other;

    /* Operands: what can be told of one that is a parameter, and those that a descriptor points to. */
    void (*size_operand)(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
    void (*add_operands)(struct operands *operands, const struct objects *objects, const struct arguments *arguments);

    /* Suspects. */
    const struct optional_parameters *optional; /* where NULL is documented as "none" */
    const char *created_types;                  /* of handles that only traced calls make: none is built in */
    const char *distinct_types;                 /* of handles that never stand in for one another */

    /* Findings. */
    const struct status_meaning *statuses;
    const struct allowance *allowances;

    /* Reproducers. */
    const char *reproducible; /* the functions that one may call */
    const struct function_text *refusals, *more_headers;
    const struct sequence *sequences;
};

/* A library without a module does not link. */
#define LIBRARY(constant, ...) extern const struct library_module module_##constant;
#include "common/api/libraries.def"
#undef LIBRARY

/* For a library that this reader does not know, it describes only the operators of an imported recording. */
const struct library_module *module_of(enum family family);

/* NULL for a function whose handles are not counted. */
const struct allowance *allowance_of(const struct function *function);

/* As objects_judge, but silent about a type whose handles can come from elsewhere. */
enum handle_state handle_judge(const struct objects *objects, const struct parameter *parameter, uint64_t handle,
                               const struct object *object, const struct call *user, const struct call **cause);

/* NULL if the list is, or if nothing in it matches. */
const char *function_text_find(const struct function_text *list, struct span function);
