/* cuSPARSE's products and solves. */
#include "tools/libraries/cusparse/operands.h"
#include "tools/libraries/module.h"

/* A sparse or dense matrix, as an operation sees it. -1 or NULL when unknown. */
struct operand_matrix {
    int64_t rows, columns, entries, batch;
    const char *format;
    const struct data_type *type;
};

static int64_t number(const struct object *object, const char *names) {
    return value_integer(object_argument(object, names), -1);
}

static const char *format_of(const struct object *object) {
    static const char *const formats[][2] = {{"Csr", "csr"},
                                             {"Csc", "csc"},
                                             {"Coo", "coo"},
                                             {"Bsr", "bsr"},
                                             {"BlockedEll", "blocked_ell"},
                                             {"SlicedEll", "sliced_ell"}};
    for (size_t i = 0; object && object->creation && i < COUNT_OF(formats); i++)
        if (strstr(object->creation->call.function->name, formats[i][0]))
            return formats[i][1];
    return NULL;
}

static struct operand_matrix matrix_of(const struct objects *objects, const struct arguments *arguments,
                                       const char *descriptor, const char *operation) {
    const struct object *object = objects_argument(objects, arguments, descriptor);
    int64_t rows = number(object, "rows"), columns = number(object, "cols"), entries = number(object, "nnz");
    if (number(object, "brows") >= 0) {
        int64_t height = number(object, "rowBlockSize|rowBlockDim"), width = number(object, "colBlockSize|colBlockDim");
        rows = checked_product(number(object, "brows"), height);
        columns = checked_product(number(object, "bcols"), width);
        entries = checked_product(number(object, "bnnz"), checked_product(height, width));
    } else if (number(object, "ellCols") >= 0) {
        entries = checked_product(rows, number(object, "ellCols"));
    }
    bool is_transposed = argument_integer(arguments, operation, 0) != 0;
    return (struct operand_matrix){
        is_transposed ? columns : rows,
        is_transposed ? rows : columns,
        entries,
        value_integer(object_argument(object, "batchCount"), object && object->has_defaults ? 1 : -1),
        format_of(object),
        data_type_of_cuda(number(object, "valueType"))};
}

/* Each entry of the sparse matrix is multiplied and added `uses` times; -1 where that depends on the data. */
static void add_sparse(struct op_draft *draft, const struct arguments *arguments, const struct operand_matrix *sparse,
                       int64_t uses) {
    op_add_number(draft, "nnz", sparse->entries);
    op_add_type(draft, "dtype", sparse->type);
    op_add_word(draft, "layout", sparse->format);
    const struct data_type *compute = data_type_of_cuda(argument_integer(arguments, "computeType", -1));
    op_add_type(draft, "compute_type", compute)->is_usual = !compute || compute == sparse->type;
    if (uses >= 0 && sparse->entries >= 0 && sparse->type)
        draft->shape.flops = (data_type_is_complex(sparse->type) ? 8 : 2) * (double)sparse->entries * (double)uses;
    op_draft_set_enum_algorithm(draft, argument_named(arguments, "alg"));
    draft->workspace_required = argument_integer(arguments, "bufferSize", -1);
}

static void describe_with_vector(struct op_draft *draft, const struct objects *objects,
                                 const struct arguments *arguments) {
    struct operand_matrix a = matrix_of(objects, arguments, "matA", "opA");
    op_add_number(draft, "m", a.rows);
    op_add_number(draft, "n", a.columns);
    add_sparse(draft, arguments, &a, strcmp(draft->shape.kind, "spmv") == 0 ? 1 : -1);
}

/* C, of m by n, from A, of m by k. In a sampled product it is C that is sparse. */
static void describe_with_matrix(struct op_draft *draft, const struct objects *objects,
                                 const struct arguments *arguments) {
    struct operand_matrix a = matrix_of(objects, arguments, "matA", "opA"),
                          c = matrix_of(objects, arguments, "matC", "");
    op_add_number(draft, "m", c.rows);
    op_add_number(draft, "n", c.columns);
    op_add_number(draft, "k", a.columns);
    op_add_number(draft, "batch", c.batch)->is_usual = c.batch == 1;
    if (strcmp(draft->shape.kind, "sddmm") == 0)
        add_sparse(draft, arguments, &c, checked_product(a.columns, c.batch));
    else
        add_sparse(draft, arguments, &a,
                   strcmp(draft->shape.kind, "spmm") == 0 ? checked_product(c.columns, c.batch) : -1);
}

/* Conversions, preparations, and the older functions, whose names start with their type. */
static void describe_other(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    static const char *const sizes[][2] = {
        {"m", "m|mb"}, {"n", "n|nb"}, {"k", "k|kb"}, {"nnz", "nnz|nnzb|nnzA"}, {"batch", "batchCount"}};
    const char *name = arguments->call->function->name;
    name += strnlen(name, strlen("cusparse"));
    bool has_letter =
        argument_find(arguments, "matA|vecX|valType|computeType") < 0 && !span_starts(span_of(name), "Create");
    const struct data_type *type = has_letter ? data_type_of_letter(*name) : NULL;
    op_draft_set_lower_kind(draft, span_of(name + (type || *name == 'X')));
    if (argument_find(arguments, "matC") >= 0) {
        describe_with_matrix(draft, objects, arguments);
    } else if (argument_find(arguments, "matA") >= 0) {
        describe_with_vector(draft, objects, arguments);
    } else {
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            op_add_argument(draft, sizes[i][0], arguments, sizes[i][1]);
        if (type)
            op_add_type(draft, "dtype", type);
    }
}

static const struct op_pattern operations[] = {
    {"cusparseSpMV", PURPOSE_EXECUTE, describe_with_vector, "spmv"},
    {"cusparseSpMV_bufferSize", PURPOSE_WORKSPACE, describe_with_vector, "spmv"},
    {"cusparseSpSV_solve", PURPOSE_EXECUTE, describe_with_vector, "spsv"},
    {"cusparseSpSV_bufferSize", PURPOSE_WORKSPACE, describe_with_vector, "spsv"},
    {"cusparseSpMM", PURPOSE_EXECUTE, describe_with_matrix, "spmm"},
    {"cusparseSpMM_bufferSize", PURPOSE_WORKSPACE, describe_with_matrix, "spmm"},
    {"cusparseSpSM_solve", PURPOSE_EXECUTE, describe_with_matrix, "spsm"},
    {"cusparseSpSM_bufferSize", PURPOSE_WORKSPACE, describe_with_matrix, "spsm"},
    {"cusparseSDDMM", PURPOSE_EXECUTE, describe_with_matrix, "sddmm"},
    {"cusparseSDDMM_bufferSize", PURPOSE_WORKSPACE, describe_with_matrix, "sddmm"},
    {"cusparseSpGEMM?(reuse)_compute", PURPOSE_EXECUTE, describe_with_matrix, "spgemm"},
    {0},
};

static const struct optional_parameters optional[] = {{"*Destroy*", "*"}, {0}};

static const struct status_meaning statuses[] = {
    {"CUSPARSE_STATUS_INSUFFICIENT_RESOURCES", 0, 0,
     "The matrices are too large for this algorithm or for 32-bit indices, or a buffer is too small."},
    {"CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED", SYMPTOM_DECLINED, 0, NULL},
    {"CUSPARSE_STATUS_ZERO_PIVOT", SYMPTOM_DECLINED, 0, "The matrix has a zero on its diagonal."},
    {0},
};

static const struct allowance allowances[] = {{"cusparseCreate", 32, true}, {0}};

static const struct function_text refusals[] = {
    {"cusparseSpM[MV]Op*", "the trace does not hold the code of its custom operators"}, {0}};

static const struct sequence sequences[] = {
    {"cusparseSpS[VM]_!(*Descr)", "*_@(bufferSize|analysis)", "spsvDescr|spsmDescr"},
    {"cusparseSpGEMM!(*Descr)", "*@(_workEstimation|_estimateMemory|GEMM_compute|_nnz|reuse_copy)", "spgemmDescr"},
    {"cusparseSpGEAM!(*Descr)", "*_@(bufferSize|nnz)", "spgeamDescr"},
    {"cusparseDenseToSparse_*", "*_@(bufferSize|analysis)", "matA"},
    {"cusparse?@(bsr|csr)@(sv2|sm2|ilu02|ic02)*", "*_@(bufferSize*|analysis)", "info"},
    {"cusparse?csrgeam2*", "*@(_bufferSizeExt|Nnz)", "descrC"},
    {0},
};

const struct library_module module_CUSPARSE = {
    .operations = operations,
    .describe_other = describe_other,
    .optional = optional,
    .created_types = "cusparseHandle_t",
    .statuses = statuses,
    .allowances = allowances,
    .size_operand = operand_size_sparse,
    .reproducible = "cusparse[A-Z]*",
    .refusals = refusals,
    .sequences = sequences,
};
