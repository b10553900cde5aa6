/* The operations and operands of cuBLAS and cuBLASLt. */
#pragma once

#include "tools/libraries/module.h"

/* operations.c */
op_describer describe_gemm, describe_lt_matmul, describe_blas_call;
void describe_lt_algorithm(struct op_draft *draft, const struct catalog *catalog, struct value data);

/* operands.c */
void operand_size_cublas(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
void operand_size_cublaslt(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
void operands_add_epilogue(struct operands *operands, const struct objects *objects, const struct arguments *arguments);

/* Of the oldest API, whose handle is a global one. */
bool cublas_has_hidden_handle(const struct function *function);
bool cublas_is_lt_matmul(const struct function *function);

/* Whether what it writes depends on what the output held before. */
bool cublas_updates_output(const struct function *function);
