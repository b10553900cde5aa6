/* Which functions compute an operation or ask about one, and how its shape is read from their arguments. */
#pragma once

#include "tools/model/objects.h"
#include "tools/model/op_shape.h"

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

/* op_cudnn.c */
op_describer describe_convolution, describe_normalisation, describe_pooling, describe_rnn, describe_cudnn_call;

/* op_graph.c */
op_describer describe_execution;
void describe_plan(struct op_draft *draft, const struct object *plan);

/* op_blas.c */
op_describer describe_gemm, describe_lt_matmul, describe_blas_call;
void describe_lt_algorithm(struct op_draft *draft, const struct catalog *catalog, struct value data);

/* op_nccl.c */
op_describer describe_collective;
