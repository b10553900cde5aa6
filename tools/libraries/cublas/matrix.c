#include "tools/libraries/cublas/matrix.h"

enum layout_attribute {
    LAYOUT_TYPE,
    LAYOUT_ORDER,
    LAYOUT_ROWS,
    LAYOUT_COLUMNS,
    LAYOUT_LEADING,
    LAYOUT_BATCH_COUNT,
    LAYOUT_BATCH_OFFSET,
};

int64_t lt_attribute(const struct object *object, uint32_t attribute, const char *argument, int64_t by_default) {
    struct value value = object_attribute(object, attribute);
    if (value_is_known(value) || !object || !object->has_defaults)
        return value_integer(value, -1);
    return value_integer(object_argument(object, argument), by_default);
}

bool matrix_decode(struct matrix *matrix, const struct object *object) {
    const char *prefix = "cublasLtMatrixLayout";
    bool is_layout = object && object->creation ? span_starts(object->creation->call.function->signature->name, prefix)
                                                : object_setting(object, prefix) != NULL;
    if (!is_layout)
        object = NULL;
    *matrix = (struct matrix){
        .rows = lt_attribute(object, LAYOUT_ROWS, "rows", -1),
        .columns = lt_attribute(object, LAYOUT_COLUMNS, "cols", -1),
        .leading = lt_attribute(object, LAYOUT_LEADING, "ld", -1),
        .batch = lt_attribute(object, LAYOUT_BATCH_COUNT, "", 1),
        .batch_stride = lt_attribute(object, LAYOUT_BATCH_OFFSET, "", 0),
        .order = lt_attribute(object, LAYOUT_ORDER, "", 0),
        .type = data_type_of_cuda(lt_attribute(object, LAYOUT_TYPE, "type", -1)),
    };
    return is_layout;
}
