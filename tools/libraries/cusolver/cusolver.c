/* cuSOLVER's factorisations and solves, under LAPACK's names. */
#include "tools/libraries/cusparse/operands.h"
#include "tools/libraries/module.h"

#include <math.h>

/* Sets the kind, "getrf" for cusolverDnSgetrf, cusolverDnXgetrf and cusolverMgGetrf, and gives the element type. */
static const struct data_type *take_name(struct op_draft *draft, const struct arguments *arguments) {
    static const char types[] = "dataTypeA|computeType";
    const char *name = arguments->call->function->name;
    const char *part = name + strnlen(name, strlen("cusolver")), *letters = part + strnlen(part, strlen("Dn"));
    bool is_generic = argument_find(arguments, types) >= 0;
    bool has_letters = !span_starts(span_of(part), "Rf") && (!is_generic || *letters == 'X');
    const char *routine = letters + (has_letters ? strspn(letters, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") : 0);
    size_t length = strcspn(routine, "_");
    for (size_t i = 0; i < length; i++)
        if (name_matches(routine + i, "?(Strided)Batched*"))
            length = i;
    op_draft_set_lower_kind(draft, (struct span){routine, length});
    if (is_generic)
        return data_type_of_cuda(argument_integer(arguments, types, -1));
    return has_letters ? data_type_of_letter(*letters) : NULL;
}

/* The leading terms from LAPACK Working Note 41, for real data. Iterative methods have no fixed count. */
static double flops_of(const char *kind, double m, double n, double right_sides) {
    double shorter = fmin(m, n), longer = fmax(m, n), lu = shorter * shorter * (longer - shorter / 3);
    const struct {
        const char *kind;
        double flops;
    } counts[] = {
        {"getrf", lu},
        {"geqrf", 2 * lu},
        {"potrf", n * n * n / 3},
        {"sytrf", n * n * n / 3},
        {"trtri", n * n * n / 3},
        {"potri", 2 * n * n * n / 3},
        {"getrs", 2 * n * n * right_sides},
        {"potrs", 2 * n * n * right_sides},
    };
    for (size_t i = 0; shorter >= 0 && i < COUNT_OF(counts); i++)
        if (strcmp(kind, counts[i].kind) == 0)
            return counts[i].flops;
    return -1;
}

/* The older functions count it in elements. */
static int64_t workspace_of(const struct arguments *arguments, const struct data_type *type) {
    int64_t elements = argument_integer(arguments, "lwork|Lwork", -1);
    return argument_integer(arguments, "workspaceInBytesOnDevice|workspaceInBytes|lwork_bytes",
                            type ? checked_product(elements, type->bits / 8) : -1);
}

static void describe_routine(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    static const char *const sizes[][2] = {{"m", "m|M"},          {"n", "n|N"},        {"k", "k"},
                                           {"nrhs", "nrhs|NRHS"}, {"nnz", "nnz|nnzA"}, {"batch", "batchSize"}};
    (void)objects;
    const struct data_type *type = take_name(draft, arguments);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        op_add_argument(draft, sizes[i][0], arguments, sizes[i][1]);
    op_add_type(draft, "dtype", type);
    if (argument_find(arguments, "jobz") >= 0)
        op_add_enum(draft, "mode", argument_named(arguments, "jobz"), 3);
    int64_t n = argument_integer(arguments, "n|N", -1), batch = argument_integer(arguments, "batchSize", 1);
    double flops = flops_of(draft->shape.kind, (double)argument_integer(arguments, "m|M", n), (double)n,
                            (double)argument_integer(arguments, "nrhs|NRHS", -1));
    if (flops >= 0 && batch >= 0 && type)
        draft->shape.flops = round(flops * (double)batch * (data_type_is_complex(type) ? 4 : 1));
    bool is_query = !(arguments->signature->traits & TRAIT_COMPUTE);
    *(is_query ? &draft->workspace_required : &draft->workspace_offered) = workspace_of(arguments, type);
}

static void size_list(struct operand *operand, const struct arguments *arguments) {
    const char *name = arguments->call->function->name;
    const struct data_type *type = data_type_of_letter(name[strnlen(name, strlen("cusolverDn"))]);
    bool is_a = span_starts(operand->name, "A");
    int64_t elements = checked_product(argument_integer(arguments, is_a ? "lda" : "ldb", -1),
                                       argument_integer(arguments, is_a ? "n" : "nrhs", -1));
    operand_make_pointers(operand, argument_integer(arguments, "batchSize", -1),
                          type ? checked_product(elements, type->bits / 8) : -1);
}

/* No array on the host is longer than the matrix has entries or rows. */
static void size_on_host(struct operand *operand, const struct arguments *arguments) {
    static const char *const sizes[] = {"m", "n", "nnz|nnzA"};
    int64_t longest = -1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (argument_integer(arguments, sizes[i], -1) > longest)
            longest = argument_integer(arguments, sizes[i], -1);
    operand->may_be_on_host = true;
    if (!operand->least_bytes && !operand->asked_as)
        operand->least_bytes = checked_product(longest, 2 * sizeof(double));
}

/* A matrix is as large as the rest of its allocation. */
static void size_operand(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    struct span name = operand->name, c_type = arguments->signature->parameters[operand->parameter].c_type;
    if (span_matches(name, "@(iter|meig?(64)|singularity|position|rankA|min_norm|num_eigs|issym|numnz|nnz?Ref)")) {
        operand_make_host_result(operand);
    } else if (span_starts(arguments->signature->name, "cusolverSp")) {
        operand_size_sparse(operand, objects, arguments);
        if (span_matches(arguments->signature->name, "*Host"))
            size_on_host(operand, arguments);
    } else if (span_matches(name, "@(*OnHost|h_*)")) {
        operand->may_be_on_host = true;
        operand->bytes = span_matches(name, "*OnHost")
                             ? argument_integer(arguments, "workspaceInBytesOnHost", -1)
                             : checked_product(argument_integer(arguments, "batchSize", 1), sizeof(double));
    } else if (span_matches(name, "v[lu]")) {
        operand->kind = OPERAND_SCALAR;
    } else if (span_matches(c_type, "const int?(64_t) \\*")) {
        int64_t rows = argument_integer(arguments, "k2", argument_integer(arguments, "n", -1));
        int64_t step = llabs((int32_t)argument_integer(arguments, "incx", 1));
        operand_make_pivots(operand, rows, checked_product(rows, step), span_matches(c_type, "*64*") ? 8 : 4);
    } else if (span_matches(c_type, "*\\**@(\\*|])")) {
        size_list(operand, arguments);
    }
}

static const struct op_pattern operations[] = {
    {"cusolver@(Dn|Mg)*_bufferSize", PURPOSE_WORKSPACE, describe_routine, ""},
    {0},
};

/* NULL stands for the default settings. */
static const struct optional_parameters optional[] = {{"*", "params"}, {"*Destroy*", "*"}, {0}};

static const struct status_meaning statuses[] = {
    {"CUSOLVER_STATUS_@(ZERO_PIVOT|IRS_MATRIX_SINGULAR)", 0, 0, "The matrix is singular."},
    {"CUSOLVER_STATUS_INVALID_WORKSPACE", 0, 0, "The workspace is smaller than the _bufferSize function asks for."},
    {"CUSOLVER_STATUS_@(MATRIX_TYPE|IRS*)_NOT_SUPPORTED*", SYMPTOM_DECLINED, 0, NULL},
    {"CUSOLVER_STATUS_IRS_@(PARAMS_*|OUT_OF_RANGE)", 0, 0, bad_argument_advice},
    {0},
};

static const struct allowance allowances[] = {{"cusolver@(Dn|Sp)Create", 32, true}, {0}};

static const struct function_text refusals[] = {
    {"cusolverMg*", "its matrices are spread over several GPUs"},
    {"cusolverRf*", "it starts from the factors of a matrix, and buffers' contents are not captured"},
    {0},
};

/* It includes cusolverSp.h. */
static const struct function_text more_headers[] = {{"cusolverSp*", "cusolverSp_LOWLEVEL_PREVIEW.h"}, {0}};

static const struct sequence sequences[] = {
    {"cusolverSp?csr@(lu|chol|qr)*", "*@(Analysis|BufferInfo|Setup|Factor)*", "info"}, {0}};

const struct library_module module_CUSOLVER = {
    .operations = operations,
    .describe_other = describe_routine,
    .optional = optional,
    .created_types = "cusolver@(Dn|Sp)Handle_t",
    .statuses = statuses,
    .allowances = allowances,
    .size_operand = size_operand,
    .reproducible = "cusolver@(Dn|Sp)[A-Z]*",
    .refusals = refusals,
    .more_headers = more_headers,
    .sequences = sequences,
};
