/* cuSOLVER's factorisations and solves, under LAPACK's names. */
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

/* A matrix is as large as the rest of its allocation. */
static void size_operand(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    const char *name = arguments->call->function->name;
    const struct data_type *type = data_type_of_letter(name[strnlen(name, strlen("cusolverDn"))]);
    struct span c_type = arguments->signature->parameters[operand->parameter].c_type;
    (void)objects;
    if (span_matches(operand->name, "@(*OnHost|h_*)")) {
        operand->kind = OPERAND_HOST_DATA;
        operand->bytes = argument_integer(arguments, "workspaceInBytesOnHost", -1);
        operand->bytes = span_matches(operand->name, "*OnHost")
                             ? operand->bytes
                             : (int64_t)sizeof(double) * argument_integer(arguments, "batchSize", 1);
    } else if (span_matches(c_type, "const int?(64_t) \\*")) {
        operand->kind = OPERAND_INDICES; /* pivots */
    } else if (span_matches(c_type, "*\\**@(\\*|])")) {
        int64_t elements =
            span_starts(operand->name, "A")
                ? checked_product(argument_integer(arguments, "lda", -1), argument_integer(arguments, "n", -1))
                : checked_product(argument_integer(arguments, "ldb", -1), argument_integer(arguments, "nrhs", -1));
        operand->each_bytes = type ? checked_product(elements, type->bits / 8) : -1;
        operand->bytes = checked_product(argument_integer(arguments, "batchSize", -1), sizeof(void *));
        operand->kind = operand->each_bytes < 0 || operand->bytes < 0 ? OPERAND_INDICES : OPERAND_POINTERS;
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

const struct library_module module_CUSOLVER = {
    .operations = operations,
    .describe_other = describe_routine,
    .optional = optional,
    .created_types = "cusolver@(Dn|Sp)Handle_t",
    .statuses = statuses,
    .allowances = allowances,
    .size_operand = size_operand,
    .reproducible = "cusolverDn[A-Z]*",
};
