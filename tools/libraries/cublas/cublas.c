#include "tools/libraries/cublas/cublas.h"

bool cublas_has_hidden_handle(const struct function *function) {
    const struct signature *signature = function->signature;
    return signature->family == FAMILY_CUBLAS &&
           !(signature->parameter_count && span_is(parameter_base_type(signature->parameters), "cublasHandle_t")) &&
           !name_matches(function->name, "cublas@(Get|Set)@(Vector|Matrix|Property|Status|Cudart)*");
}

bool cublas_is_lt_matmul(const struct function *function) {
    return strcmp(function->name, "cublasLtMatmul") == 0;
}

bool cublas_updates_output(const struct function *function) {
    return strcmp(function->name, "cublasLtMatmulAlgoConfigSetAttribute") == 0;
}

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
