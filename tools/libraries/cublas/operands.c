#include "tools/libraries/cublas/cublas.h"
#include "tools/libraries/cublas/matrix.h"

#include <ctype.h>
#include <stdio.h>

enum {
    ORDER_ROW = 1,
    WIDEST_TILE = 32, /* of the interleaved orders */
    LAYOUT_BATCH_MODE = 8,
    BATCH_OF_POINTERS = 1,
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

/* The columns of a matrix, or the length of a vector. For the routines that are not named, no matrix or vector is
 * longer than the largest dimension. */
static int64_t extent(const struct arguments *arguments, char letter) {
    int64_t m = argument_integer(arguments, "m", -1), n = argument_integer(arguments, "n", -1);
    int64_t k = argument_integer(arguments, "k", -1);
    bool transposed = companion(arguments, "trans", letter, argument_integer(arguments, "trans", 0));
    if (span_matches(arguments->signature->name, "*[gG]emm!(t*)"))
        return letter == 'A' ? (transposed ? m : k) : letter == 'B' && transposed ? k : n;
    if (span_matches(arguments->signature->name, "*gemv*"))
        return letter == 'A' || (letter == 'x') != transposed ? n : m;
    if (span_matches(arguments->signature->name, "*@(geqrf|gels|getrs)Batched"))
        return letter == 'A' ? n : argument_integer(arguments, "nrhs", -1);
    if (span_matches(arguments->signature->name, "*tr[sm]m*"))
        return letter == 'A' && !argument_integer(arguments, "side", 0) ? m : n;
    return larger(larger(m, n), larger(k, argument_integer(arguments, "nrhs", -1)));
}

static int64_t with_batch(int64_t elements, int64_t batch, int64_t stride) {
    int64_t before_last = batch > 1 ? checked_product(batch - 1, stride) : 0, sum;
    return elements < 0 || before_last < 0 || __builtin_add_overflow(elements, before_last, &sum) ? -1 : sum;
}

static int64_t of_group(const struct arguments *arguments, const char *format, char letter, size_t group) {
    char name[sizeof "transa_array"];
    snprintf(name, sizeof name, "%s%c_array", format, tolower(letter));
    return value_integer(value_element(argument_named(arguments, name), group), -1);
}

/* Every matrix gets the room of the largest group's. */
static void size_grouped_list(struct operand *operand, const struct arguments *arguments, int64_t element) {
    char letter = operand->name.text[0];
    struct value sizes = argument_named(arguments, "group_size");
    int64_t count = sizes.count ? 0 : -1, largest = 0;
    for (size_t i = 0; i < sizes.count && count >= 0; i++) {
        bool transposed = letter != 'C' && of_group(arguments, "trans", letter, i);
        char columns = letter == 'A' ? (transposed ? 'm' : 'k') : transposed ? 'k' : 'n';
        largest =
            larger(largest, checked_product(of_group(arguments, "ld", letter, i), of_group(arguments, "", columns, i)));
        if (__builtin_add_overflow(count, value_integer(value_element(sizes, i), 0), &count))
            count = -1;
    }
    operand_make_pointers(operand, count, checked_product(largest, element));
}

/* Elements from the start to the end of the matrix or vector with this letter, or -1. */
static int64_t elements_of(const struct arguments *arguments, char letter) {
    int64_t step = companion(arguments, isupper(letter) ? "ld" : "inc", letter, INT64_MIN);
    return step == INT64_MIN ? -1 : checked_product(larger(llabs(step), 1), extent(arguments, letter));
}

static void size_list(struct operand *operand, const struct arguments *arguments, int64_t element) {
    int64_t elements = span_is(operand->name, "TauArray") ? extent(arguments, 'A')
                       : span_is(operand->name, "Ainv")
                           ? checked_product(argument_integer(arguments, "lda_inv", -1), extent(arguments, 'A'))
                           : elements_of(arguments, operand->name.text[0]);
    operand_make_pointers(operand, argument_integer(arguments, "batchCount|batchSize", -1),
                          checked_product(elements, element));
}

void operand_size_cublas(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    (void)objects;
    const struct parameter *parameter = &arguments->signature->parameters[operand->parameter];
    struct span function = arguments->signature->name;
    int64_t element = operand->alignment = element_bytes(arguments, parameter);
    bool is_list = span_matches(parameter->c_type, "*\\**\\*");
    if (is_list && span_matches(function, "*Grouped*") && span_matches(operand->name, "[ABC]array")) {
        size_grouped_list(operand, arguments, element);
    } else if (is_list && span_matches(operand->name, "@([ABCxy]?(array)|Ainv|TauArray)")) {
        size_list(operand, arguments, element);
    } else if (span_matches(operand->name, "@(P|devIpiv)")) {
        int64_t rows = argument_integer(arguments, "n", -1);
        operand_make_pivots(operand, rows, checked_product(rows, argument_integer(arguments, "batchSize", -1)),
                            element);
    } else if (is_list || span_matches(parameter->c_type, "const int?(64_t) \\*")) {
        operand->kind = OPERAND_INDICES;
        operand->alignment = -1;
    } else if (span_is(operand->name, "info") && span_matches(function, "*@(geqrf|gels|getrs)Batched")) {
        operand_make_host_result(operand);
    } else if (span_matches(operand->name, "@(alpha|beta)_array")) {
        operand->kind = OPERAND_SCALAR;
        operand->bytes = checked_product(argument_integer(arguments, "group_count", -1), 2 * sizeof(double));
    } else if (span_is(operand->name, "result")) {
        operand->kind = OPERAND_SCALAR;
        operand->bytes = element;
    } else if (span_matches(operand->name, "[ABCxy]")) {
        char letter = operand->name.text[0];
        operand->bytes =
            checked_product(with_batch(elements_of(arguments, letter), argument_integer(arguments, "batchCount", 1),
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
    operand->bytes = matrix_bytes(&matrix);
    operand->alignment = matrix.type ? (int64_t)matrix.type->bits / 8 : -1;
    int64_t mode = lt_attribute(operand->descriptor, LAYOUT_BATCH_MODE, "", 0), batch = matrix.batch;
    matrix.batch = 1;
    /* The modes after that of pointer lists keep each matrix's sizes on the device. */
    if (mode > 0)
        operand_make_pointers(operand, batch, mode == BATCH_OF_POINTERS ? matrix_bytes(&matrix) : -1);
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
