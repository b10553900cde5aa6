#include "tools/libraries/cublas/cublas.h"
#include "tools/libraries/cublas/matrix.h"

#include <ctype.h>
#include <stdio.h>

enum {
    ORDER_ROW = 1,
    WIDEST_TILE = 32, /* of the interleaved orders */
    LAYOUT_BATCH_MODE = 8,
};

/* "lda" for the matrix A. */
static int64_t companion(const struct arguments *arguments, const char *format, char letter, int64_t absent) {
    char names[48];
    snprintf(names, sizeof names, "%s%c|%s%c", format, tolower(letter), format, toupper(letter));
    return argument_integer(arguments, names, absent);
}

static int64_t element_bytes(const struct arguments *arguments, const struct parameter *parameter) {
    static const struct {
        const char *type;
        int bytes;
    } sizes[] = {{"float", 4},     {"double", 8},           {"__half", 2}, {"__nv_bfloat16", 2},
                 {"cuComplex", 8}, {"cuDoubleComplex", 16}, {"int", 4},    {"int64_t", 8}};
    struct span type_words = parameter_base_type(parameter), base = span_cut(&type_words, ' ');
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (span_is(base, sizes[i].type))
            return sizes[i].bytes;
    char names[64];
    int length = span_matches(parameter->name, "?array") ? 1
                 : parameter->name.length < 16           ? (int)parameter->name.length
                                                         : 0;
    snprintf(names, sizeof names, "%.*stype|%.*sType", length, parameter->name.text, length, parameter->name.text);
    const struct data_type *type = data_type_of_cuda(argument_integer(arguments, names, -1));
    return type ? (int64_t)(type->bits + 7) / 8 : -1;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Exact for gemm and gemv. For the other routines no matrix or vector is longer than the largest dimension. */
static int64_t extent(const struct arguments *arguments, char letter) {
    int64_t m = argument_integer(arguments, "m", -1), n = argument_integer(arguments, "n", -1);
    int64_t k = argument_integer(arguments, "k", -1);
    bool transposed = companion(arguments, "trans", letter, argument_integer(arguments, "trans", 0));
    if (span_matches(arguments->signature->name, "*[gG]emm!(t*)"))
        return letter == 'A' ? (transposed ? m : k) : letter == 'B' && transposed ? k : n;
    if (span_matches(arguments->signature->name, "*gemv*"))
        return letter == 'A' || (letter == 'x') != transposed ? n : m;
    return larger(larger(m, n), larger(k, argument_integer(arguments, "nrhs", -1)));
}

static int64_t with_batch(int64_t elements, int64_t batch, int64_t stride) {
    int64_t before_last = batch > 1 ? checked_product(batch - 1, stride) : 0, sum;
    return elements < 0 || before_last < 0 || __builtin_add_overflow(elements, before_last, &sum) ? -1 : sum;
}

void operand_size_cublas(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    (void)objects;
    const struct parameter *parameter = &arguments->signature->parameters[operand->parameter];
    int64_t element = operand->alignment = element_bytes(arguments, parameter);
    int64_t batch = argument_integer(arguments, "batchCount", -1);
    if (span_matches(operand->name, "[ABC]array") &&
        span_matches(arguments->signature->name, "*[gG]emm?(3m)Batched*") && batch >= 0) {
        char letter = operand->name.text[0];
        operand->each_bytes = checked_product(
            checked_product(companion(arguments, "ld", letter, -1), extent(arguments, letter)), element);
        operand->kind = operand->each_bytes >= 0 ? OPERAND_POINTERS : OPERAND_INDICES;
        operand->bytes = checked_product(batch, sizeof(void *));
        operand->alignment = sizeof(void *);
    } else if (span_matches(parameter->c_type, "@(*\\**\\*|const int \\*)")) {
        operand->kind = OPERAND_INDICES;
        operand->alignment = -1;
    } else if (span_is(operand->name, "result")) {
        operand->kind = OPERAND_SCALAR;
        operand->bytes = element;
    } else if (span_matches(operand->name, "[ABCxy]")) {
        char letter = operand->name.text[0];
        int64_t step = companion(arguments, isupper(letter) ? "ld" : "inc", letter, INT64_MIN);
        int64_t elements = step == INT64_MIN ? -1 : checked_product(larger(llabs(step), 1), extent(arguments, letter));
        operand->bytes = checked_product(with_batch(elements, argument_integer(arguments, "batchCount", 1),
                                                    companion(arguments, "stride", letter, -1)),
                                         element);
    }
}

static int64_t matrix_bytes(const struct matrix *matrix) {
    int64_t lines = matrix->order == ORDER_ROW ? matrix->rows : matrix->columns;
    if (matrix->order > ORDER_ROW && lines >= 0)
        lines = lines / WIDEST_TILE + (lines % WIDEST_TILE != 0);
    int64_t elements = with_batch(checked_product(matrix->leading, lines), matrix->batch, matrix->batch_stride);
    return matrix->type ? checked_product(elements, (matrix->type->bits + 7) / 8) : -1;
}

void operand_size_cublaslt(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    struct matrix matrix;
    if (!span_matches(operand->name, "[ABCD]"))
        return;
    char name[] = "?desc";
    name[0] = operand->name.text[0];
    operand->descriptor = objects_argument(objects, arguments, name);
    if (!matrix_decode(&matrix, operand->descriptor))
        return;
    if (lt_attribute(operand->descriptor, LAYOUT_BATCH_MODE, "", 0) > 0)
        operand->kind = OPERAND_INDICES;
    operand->bytes = matrix_bytes(&matrix);
    operand->alignment = matrix.type ? (int64_t)matrix.type->bits / 8 : -1;
}

/* Their types and shapes depend on the epilogue and the scaling mode, so these sizes are upper bounds. */
static int64_t epilogue_bytes(struct span attribute, const struct objects *objects, const struct arguments *arguments) {
    struct matrix result, input;
    char name[] = "Ddesc";
    if (span_matches(attribute, "*_DESC_[AB]_SCALE_POINTER"))
        name[0] = attribute.text[attribute.length - strlen("A_SCALE_POINTER")];
    matrix_decode(&result, objects_argument(objects, arguments, "Ddesc"));
    matrix_decode(&input, objects_argument(objects, arguments, name));
    if (span_matches(attribute, "*_BIAS_POINTER"))
        return checked_product(checked_product(larger(result.rows, result.columns), larger(result.batch, 1)), 8);
    return checked_product(matrix_bytes(&input), name[0] == 'D' ? 4 : 1);
}

void operands_add_epilogue(struct operands *operands, const struct objects *objects,
                           const struct arguments *arguments) {
    const char *names = "computeDesc|operationDesc", *prefix = "CUBLASLT_MATMUL_DESC_";
    const struct object *operation = objects_argument(objects, arguments, names);
    for (size_t i = 0; operation && i < operation->settings.count; i++) {
        const struct record *record = operation->settings.items[i];
        struct value value = record_attribute_value(record);
        struct span name = record_attribute_name(record);
        if (value.kind != VALUE_POINTER || !value_integer(value, 0) ||
            !span_matches(name, "CUBLASLT_MATMUL_DESC_?*_POINTER"))
            continue;
        *VECTOR_PUSH(*operands) = (struct operand){
            .parameter = argument_find(arguments, names),
            .name = {name.text + strlen(prefix), name.length - strlen(prefix) - strlen("_POINTER")},
            .address = (uint64_t)value_integer(value, 0),
            .bytes = epilogue_bytes(name, objects, arguments),
            .alignment = -1,
        };
    }
}
