/* cuDNN's operations and operands. */
#pragma once

#include "tools/libraries/cudnn/tensor.h"
#include "tools/libraries/module.h"

/* operations.c */
op_describer describe_convolution, describe_normalisation, describe_pooling, describe_rnn, describe_cudnn_call;

/* graph.c */
op_describer describe_execution;
void describe_plan(struct op_draft *draft, const struct object *plan);

/* Equal for executions of one plan that cannot change, so that its graph is read once. Otherwise 0. */
uint64_t execution_identity(const struct objects *objects, const struct arguments *arguments);

/* operands.c */
void operand_size_cudnn(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
void operands_add_variant_pack(struct operands *operands, const struct objects *objects,
                               const struct arguments *arguments);

/* Adds the dimensions, and counts the tensor's bytes. */
void op_add_tensor(struct op_draft *draft, const char *name, const struct tensor *tensor);

/* Adds `dtype` and `layout`. */
void op_add_storage(struct op_draft *draft, const struct tensor *tensor);

void op_add_convolution(struct op_draft *draft, const struct object *x, const struct object *w, const struct object *y,
                        const struct object *descriptor);
