#include "tools/libraries/cusparse/operands.h"

#include "tools/libraries/module.h"

enum {
    WIDEST_ELEMENT = 16,
    COUNT_BITS = 48, /* beyond which a ramp's arithmetic could overflow */
};

/* Where the sizes of an array's matrix are: in the call, or in the descriptor that it is given to. */
struct source {
    const struct arguments *arguments;
    const struct object *matrix;
};

static struct value find(struct source source, const char *names) {
    struct value value = argument_named(source.arguments, names);
    return value_is_known(value) ? value : object_argument(source.matrix, names);
}

static int64_t number(struct source source, const char *names) {
    return value_integer(find(source, names), -1);
}

/* The older functions end a parameter's name with its matrix's letter. */
static char letter_of(const struct operand *operand) {
    return span_matches(operand->name, "*[BCLU]") ? operand->name.text[operand->name.length - 1] : 'A';
}

static int64_t index_bytes(const struct operand *operand, struct source source, bool is_offsets) {
    if (span_matches(source.arguments->signature->parameters[operand->parameter].c_type, "?(const )int \\*"))
        return sizeof(int32_t);
    struct span type = value_name(find(source, is_offsets ? "csrRowOffsetsType|cscColOffsetsType|bsrRowOffsetsType"
                                                          : "csrColIndType|cscRowIndType|bsrColIndType|cooIdxType|"
                                                            "ellIdxType|idxType"));
    return span_matches(type, "*_32I") ? 4 : span_matches(type, "*_64I") ? 8 : -1;
}

static int64_t index_base(const struct operand *operand, const struct objects *objects, struct source source) {
    char descriptor[] = "descr?|descr";
    *strchr(descriptor, '?') = letter_of(operand);
    struct value base = object_argument(objects_argument(objects, source.arguments, descriptor), "base");
    return value_integer(find(source, "idxBase"), value_integer(base, 0));
}

/* A line is a row, or a column of a CSC matrix. A matrix of blocks counts those. */
static void count_structure(const struct operand *operand, struct source source, int64_t *lines, int64_t *entries) {
    char own[] = "nnz?|nnz";
    *strchr(own, '?') = letter_of(operand);
    int64_t block = number(source, "ellBlockSize");
    if (span_starts(operand->name, "bsr")) {
        *lines = number(source, "brows|mb");
        *entries = number(source, "bnnz|nnzb");
    } else if (block > 0) {
        *lines = number(source, "rows") / block;
        *entries = checked_product(*lines, number(source, "ellCols") / block);
    } else if (span_matches(operand->name, "@(indices|xInd)")) {
        *lines = 1;
        *entries = number(source, own);
    } else {
        bool is_right_factor = letter_of(operand) == 'B' && span_matches(source.arguments->signature->name, "*gemm*");
        *lines = number(source, span_starts(operand->name, "csc") ? "cols|n" : is_right_factor ? "k" : "rows|m");
        *lines = *lines < 0 ? number(source, "n") : *lines;
        *entries = number(source, own);
    }
}

/* Gives each line the same number of entries until they run out. Fails if the trace does not give the sizes. */
static bool spread_evenly(struct operand *operand, const struct objects *objects, struct source source) {
    bool is_offsets = span_matches(operand->name, "*@(Offsets|Ptr?([AB]))");
    int64_t lines, entries, width = index_bytes(operand, source, is_offsets);
    count_structure(operand, source, &lines, &entries);
    if (lines <= 0 || entries < 0 || (lines | entries) >> COUNT_BITS || width < 0)
        return false;
    int64_t each = entries ? (entries + lines - 1) / lines : 1, base = index_base(operand, objects, source);
    if (is_offsets)
        operand->ramp = (struct ramp){lines + 1, base, .times = each, .most = entries};
    else if (span_starts(operand->name, "cooRow"))
        operand->ramp = (struct ramp){entries, base, .over = each, .most = -1};
    else
        operand->ramp = (struct ramp){entries, base, .modulo = each, .most = -1};
    operand->ramp.caveat = "The sparse matrix's indices are not captured. Here its entries are spread evenly, in the "
                           "first matrix of a batch only.";
    operand->kind = OPERAND_RAMP;
    operand->each_bytes = width;
    operand->least_bytes = operand->ramp.count * width;
    return true;
}

/* The output of an earlier stage that tells this workspace's size, or NULL. */
static const char *asked_as(const struct operand *operand, const struct arguments *arguments) {
    static const struct function_text sizes[] = {{"externalBuffer1", "bufferSize1"},
                                                 {"externalBuffer2", "bufferSize2"},
                                                 {"externalBuffer3", "bufferSize3"},
                                                 {"externalBuffer4", "bufferSize4"},
                                                 {"externalBuffer5", "bufferSize5"},
                                                 {"externalBuffer", "bufferSize"},
                                                 {"@(p?(Input)Buffer|workspace)", "pBufferSizeInBytes"},
                                                 {0}};
    bool is_solver = arguments->signature->family == FAMILY_CUSOLVER && span_is(operand->name, "pBuffer");
    return is_solver ? "workspaceInBytes" : function_text_find(sizes, operand->name);
}

static void size_values(struct operand *operand, struct source source) {
    const struct data_type *type = data_type_of_cuda(number(source, "valueType"));
    bool by_rows = span_matches(value_name(find(source, "order")), "*_ROW");
    int64_t dense = checked_product(number(source, "ld"), number(source, by_rows ? "rows" : "cols"));
    if (type)
        operand->least_bytes = checked_product(value_integer(find(source, "nnz|size"), dense), (type->bits + 7) / 8);
}

void operand_size_sparse(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    struct source source = {arguments, objects_argument(objects, arguments, "spMatDescr")};
    struct span name = operand->name, function = arguments->signature->name;
    struct span c_type = arguments->signature->parameters[operand->parameter].c_type;
    bool is_structure = span_matches(name, "@(@(cs[rc]|bsr|coo|ell)?(Sorted)@(Row|Col)@(Offsets|Ptr|Ind|s|umns)?([AB])|"
                                           "indices|xInd)");
    operand->asked_as = asked_as(operand, arguments);
    operand->is_freed_early = span_matches(name, "externalBuffer[135]");
    operand->may_take_result = span_matches(function, "*SetPointers") && !span_matches(name, "*Offsets");
    if (operand->may_take_result && number(source, "nnz") == 0) {
        operand->kind = OPERAND_SPARSE_RESULT;
    } else if (span_matches(function, "*csrgeam2*") && span_matches(name, "*@(Val|ColInd)C")) {
        /* The stand-ins may share fewer entries than the traced matrices did. */
        int64_t first = number(source, "nnzA"), second = number(source, "nnzB");
        operand->bytes = checked_product(first > second ? first : second, (int64_t)2 * WIDEST_ELEMENT);
        operand->stands_apart = true;
    } else if (is_structure && spread_evenly(operand, objects, source)) {
        return;
    } else if (span_matches(c_type, "const int \\*")
                   ? !span_matches(name, "*C")
                   : span_matches(c_type, "*void*") && (is_structure || span_matches(name, "*@(Offsets|Ind)"))) {
        operand->kind = OPERAND_INDICES;
    } else if (span_matches(name, "@(position|nnzTotalDevHostPtr|nnzC|ncolors|result)")) {
        operand_make_host_result(operand);
    } else if (span_matches(name, "@(tol|boost_val|fractionToColor|threshold)")) {
        operand->kind = OPERAND_SCALAR;
    } else if (span_matches(name, "*[vV]alues")) {
        size_values(operand, source);
    }
}
