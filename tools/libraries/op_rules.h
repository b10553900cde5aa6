/* Which functions compute an operation or ask about one, and how its shape is read from their arguments. */
#pragma once

#include "tools/libraries/op_shape.h"
#include "tools/state/objects.h"

enum op_purpose {
    PURPOSE_NONE,
    PURPOSE_EXECUTE,
    PURPOSE_WORKSPACE, /* asks how much workspace the operation needs */
    PURPOSE_SEARCH,    /* lists candidate algorithms */
    PURPOSE_FINALISE,  /* may complete a plan, which is one candidate */
};

/* Fills in a draft whose kind is set. A query is described as the call that it asks about. */
typedef void op_describer(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments);

struct op_rule {
    enum op_purpose purpose;
    op_describer *describe;
    char kind[OP_NAME_SIZE];
};

struct op_rule op_rule_for(const struct function *function);
