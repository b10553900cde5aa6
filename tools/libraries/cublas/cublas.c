#include "tools/libraries/cublas/cublas.h"

static const struct op_pattern operations[] = {
    {"cublasLtMatmul", PURPOSE_EXECUTE, describe_lt_matmul, "matmul"},
    {"cublasLtMatmulAlgoCheck", PURPOSE_WORKSPACE, describe_lt_matmul, "matmul"},
    {"cublasLtMatmulAlgoGetHeuristic", PURPOSE_SEARCH, describe_lt_matmul, "matmul"},
    {"cublas*[gG]emmGrouped*", PURPOSE_EXECUTE, describe_blas_call, "grouped_matmul"},
    {"cublas*[gG]emm*", PURPOSE_EXECUTE, describe_gemm, "matmul"},
    {0},
};

static const struct optional_parameters optional[] = {
    {"*GetAttribute", "buf|sizeWritten"},
    {"cublasLtMatmul", "algo"},
    {"cublasLtMatrixTransform", "Adesc|Bdesc"},
    {"cublasDestroy*", "*"},
    {0},
};

static const struct allowance allowances[] = {
    {"cublas?(Lt|Xt)Create?(_v2)", 32, true},
    {"cublasLt*Create", 50000, false},
    {0},
};

const struct library_module module_CUBLAS = {
    .operations = operations,
    .describe_other = describe_blas_call,
    .size_operand = operand_size_cublas,
    .optional = optional,
    .created_types = "cublas*",
    .allowances = allowances,
    .reproducible = "cublas[A-Z]*",
};

const struct library_module module_CUBLASLT = {
    .operations = operations,
    .describe_other = describe_blas_call,
    .size_operand = operand_size_cublaslt,
    .add_operands = operands_add_epilogue,
    .optional = optional,
    .allowances = allowances,
    .reproducible = "cublasLt[A-Z]*",
};
