/* The parts of operands_find, one for each library. */
#pragma once

#include "tools/model/operands.h"
#include "tools/model/pattern.h"

/* These fill in what they can of an operand that is a parameter. */
void operand_size_cudnn(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
void operand_size_cublas(struct operand *operand, const struct arguments *arguments);
void operand_size_cublaslt(struct operand *operand, const struct objects *objects, const struct arguments *arguments);

/* These add the operands that a descriptor points to. */
void operands_add_variant_pack(struct operands *operands, const struct objects *objects,
                               const struct arguments *arguments);
void operands_add_epilogue(struct operands *operands, const struct objects *objects, const struct arguments *arguments);
