/* The operations of cuBLAS and cuBLASLt. Sizes are the library's own, which is column-major. */
#include "tools/base/text.h"
#include "tools/libraries/cublas/cublas.h"
#include "tools/libraries/cublas/matrix.h"

#include <stdio.h>

enum lt_matmul_attribute {
    LT_COMPUTE_TYPE = 0,
    LT_TRANSA = 3,
    LT_TRANSB = 4,
    LT_EPILOGUE = 7,
};

enum {
    MATH_TF32 = 3,
    MATH_MODE_MASK = 15,
    COMPUTE_TF32 = 77,
};

/* Either a cublasOperation_t, or the letter that the oldest API takes. */
static char transposition_letter(int64_t operation) {
    const char *letter = operation >= 0 && operation < 3        ? &"NTC"[operation]
                         : operation >= 'A' && operation <= 'z' ? strchr("NTC", (int)operation & ~' ')
                                                                : NULL;
    return *(letter ? letter : "?");
}

static void add_transpositions(struct op_draft *draft, int64_t a, int64_t b) {
    op_add_word(draft, "layout",
                a < 0 || b < 0 ? NULL : (char[]){transposition_letter(a), transposition_letter(b), '\0'});
}

static void add_precisions(struct op_draft *draft, const struct data_type *input, const struct data_type *output,
                           const struct data_type *compute) {
    op_add_type(draft, "output_type", output)->is_usual = input == output;
    op_add_type(draft, "compute_type", compute)->is_usual =
        compute ? strcmp(compute->name, "fp32") == 0 || (input && strcmp(compute->name, input->name) == 0)
                : !input || strcmp(input->name, "fp32") != 0;
}

/* From the letter in a name such as cublasSgemm, or else from an argument. */
static const struct data_type *element_type(const struct arguments *arguments, const char *names) {
    static const struct {
        const char *start;
        int number;
    } letters[] = {{"S", 0}, {"D", 1}, {"H", 2}, {"C", 4}, {"Z", 5}, {"TS", 14}};
    if (argument_find(arguments, names) >= 0)
        return data_type_of_cuda(argument_integer(arguments, names, -1));
    const char *name = arguments->call->function->name;
    name += strspn(name, "abcdefghijklmnopqrstuvwxyz");
    name += span_starts(span_of(name), "Xt") ? 2 : 0;
    for (size_t i = 0; i < COUNT_OF(letters); i++)
        if (span_starts(span_of(name), letters[i].start))
            return data_type_of_cuda(letters[i].number);
    return NULL;
}

/* Setting the stream puts the handle back on its default workspace, whose size it does not tell. */
static void take_handle_workspace(struct op_draft *draft, const struct object *handle) {
    const struct record *workspace = object_setting(handle, "cublasSetWorkspace");
    const struct record *stream = object_setting(handle, "cublasSetStream");
    if (workspace && (!stream || stream->call.start_ns <= workspace->call.start_ns))
        draft->workspace_offered = value_integer(object_argument(handle, "workspaceSizeInBytes"), -1);
}

static bool may_hide_math_mode(const struct process *process, const struct object *handle) {
    return !(handle && handle->has_defaults) &&
           (process_may_lack(process, CALLS_SETTINGS) || process->file.header.dropped_calls);
}

static const struct data_type *gemm_compute_type(const struct objects *objects, const struct arguments *arguments,
                                                 const struct object *handle, const struct data_type *input) {
    const struct record *math = object_setting(handle, "cublasSetMathMode");
    const struct data_type *type = data_type_of_compute(argument_integer(arguments, "computeType", -1));
    if (argument_find(arguments, "computeType") < 0)
        type = element_type(arguments, "");
    if (!type || !input || strcmp(type->name, "fp32") != 0 || strcmp(input->name, "fp32") != 0)
        return type;
    if (!math)
        return argument_find(arguments, "handle") >= 0 && may_hide_math_mode(objects->process, handle) ? NULL : type;
    struct arguments setter;
    arguments_decode(&setter, &math->call);
    return (argument_integer(&setter, "mode", 0) & MATH_MODE_MASK) == MATH_TF32 ? data_type_of_compute(COMPUTE_TF32)
                                                                                : type;
}

void describe_gemm(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    const struct object *handle = objects_argument(objects, arguments, "handle");
    const struct data_type *input = element_type(arguments, "Atype");
    int64_t batch = argument_find(arguments, "batchCount") < 0 ? 1 : argument_integer(arguments, "batchCount", -1);
    op_add_product(draft, argument_integer(arguments, "m", -1), argument_integer(arguments, "n", -1),
                   argument_integer(arguments, "k", -1), batch, input);
    add_transpositions(draft, argument_integer(arguments, "transa", -1), argument_integer(arguments, "transb", -1));
    add_precisions(draft, input, element_type(arguments, "Ctype"),
                   gemm_compute_type(objects, arguments, handle, input));
    op_draft_set_algorithm(draft, span_of("auto"));
    op_draft_set_enum_algorithm(draft, argument_named(arguments, "algo"));
    take_handle_workspace(draft, handle);
}

void describe_blas_call(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    static const char *const sizes[][2] = {
        {"m", "m"}, {"n", "n"}, {"k", "k"}, {"batch", "batchCount|batchSize"}, {"groups", "group_count"}};
    struct matrix matrix;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        op_add_argument(draft, sizes[i][0], arguments, sizes[i][1]);
    if (matrix_decode(&matrix, objects_argument(objects, arguments, "Cdesc"))) {
        op_add_number(draft, "m", matrix.rows);
        op_add_number(draft, "n", matrix.columns);
    }
    /* Names such as cublasDotEx and cublasScnrm2 start with a letter that is not their type. */
    bool is_typed = argument_find(arguments, "Atype|xType") >= 0;
    const struct data_type *type = is_typed ? element_type(arguments, "Atype|xType") : matrix.type;
    if (type)
        op_add_type(draft, "dtype", type);
    if (strstr(arguments->call->function->name, "gemv")) {
        int64_t products = checked_product(argument_integer(arguments, "m", -1), argument_integer(arguments, "n", -1));
        products = checked_product(products, argument_integer(arguments, "batchCount", 1));
        type = element_type(arguments, "");
        op_add_type(draft, "dtype", type);
        draft->shape.flops = products < 0 || !type ? -1 : (data_type_is_complex(type) ? 8 : 2) * (double)products;
    }
    take_handle_workspace(draft, objects_argument(objects, arguments, "handle"));
}

static void add_epilogue(struct op_draft *draft, int64_t epilogue) {
    static const struct {
        int64_t number;
        const char *name;
    } names[] = {{2, "relu"},          {4, "bias"},       {6, "bias+relu"},       {32, "gelu"},
                 {36, "bias+gelu"},    {130, "relu_aux"}, {134, "bias+relu_aux"}, {136, "drelu"},
                 {152, "drelu+bgrad"}, {160, "gelu_aux"}, {164, "bias+gelu_aux"}, {192, "dgelu"},
                 {208, "dgelu+bgrad"}, {256, "bgrad_a"},  {512, "bgrad_b"}};
    char unnamed[32];
    const char *name = unnamed;
    snprintf(unnamed, sizeof unnamed, "epilogue_%lld", (long long)epilogue);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].number == epilogue)
            name = names[i].name;
    if (epilogue > 1)
        op_add_word(draft, "fused", name);
}

void describe_lt_algorithm(struct op_draft *draft, const struct catalog *catalog, struct value data) {
    static const struct number_field *const settings[] = {FIELD(lt_algorithm, tile),    FIELD(lt_algorithm, stages),
                                                          FIELD(lt_algorithm, split_k), FIELD(lt_algorithm, reduction),
                                                          FIELD(lt_algorithm, swizzle), FIELD(lt_algorithm, custom)};
    if (!data.bytes)
        return;
    struct span bytes = {(const char *)data.bytes, data.count * data.size};
    const struct note *note = catalog_lt_algorithm(catalog, bytes);
    draft->algorithm[0] = '\0';
    if (note_digits(note, FIELD(lt_algorithm, id))) {
        struct text name = {0};
        text_format(&name, "algo%lld", (long long)note_number(note, FIELD(lt_algorithm, id), 0));
        for (size_t i = 0; i < COUNT_OF(settings); i++)
            if (note_number(note, settings[i], 0))
                text_format(&name, " %s=%lld", settings[i]->key, (long long)note_number(note, settings[i], 0));
        op_draft_set_algorithm(draft, text_span(&name));
        text_free(&name);
    }
    draft->algorithm_key = map_key(bytes);
}

void describe_lt_matmul(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    const struct object *operation = objects_argument(objects, arguments, "computeDesc|operationDesc");
    struct matrix a, d;
    matrix_decode(&a, objects_argument(objects, arguments, "Adesc"));
    matrix_decode(&d, objects_argument(objects, arguments, "Ddesc"));
    int64_t transpose_a = lt_attribute(operation, LT_TRANSA, "", 0);
    op_add_product(draft, d.rows, d.columns, transpose_a < 0 ? -1 : transpose_a ? a.rows : a.columns, d.batch, a.type);
    add_transpositions(draft, transpose_a, lt_attribute(operation, LT_TRANSB, "", 0));
    add_precisions(draft, a.type, d.type,
                   data_type_of_compute(lt_attribute(operation, LT_COMPUTE_TYPE, "computeType", -1)));
    add_epilogue(draft, lt_attribute(operation, LT_EPILOGUE, "", 0));

    int algorithm = argument_find(arguments, "algo");
    if (algorithm >= 0 && arguments->are_known && !arguments->raw[algorithm].value &&
        !arguments->raw[algorithm].bytes && !(arguments->unknown >> algorithm & 1))
        op_draft_set_algorithm(draft, span_of("auto"));
    describe_lt_algorithm(draft, &objects->process->catalog, value_field(argument_value(arguments, algorithm), "data"));
    draft->workspace_offered = argument_integer(arguments, "workspaceSizeInBytes", -1);
    draft->workspace_required = value_integer(value_field(argument_named(arguments, "result"), "workspaceSize"), -1);
}
