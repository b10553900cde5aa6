#include "tools/views/op_view.h"

#include "tools/render/units.h"
#include "tools/views/value_view.h"

static bool is_one_of(const char *name, const char *names) {
    for (struct span rest = span_of(names); rest.length;)
        if (span_is(span_cut(&rest, ' '), name))
            return true;
    return false;
}

/* "stride 2" rather than "stride 2×2". */
static void window_add_text(struct text *text, struct dims dims) {
    bool is_uniform = true;
    for (size_t i = 1; i < dims.count; i++)
        is_uniform &= dims.items[i] == dims.items[0];
    dims.count = is_uniform && dims.count ? 1 : dims.count;
    dims_add_text(text, &dims);
}

void op_shape_add_text(struct text *text, const struct op_shape *shape) {
    size_t start = text->length;
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct op_field *field = &shape->fields[i];
        bool is_bare = field->kind == FIELD_WORD && is_one_of(field->name, "dtype layout");
        if (field->is_usual || (is_bare && !*field->word))
            continue;
        text_add(text, text->length == start ? "" : is_bare ? " " : ", ");
        if (strcmp(field->name, "bytes") == 0) {
            text_add(text, unit_bytes(field->number).text);
            continue;
        }
        if (!is_bare && !(*field->word && is_one_of(field->name, "mode phase reduction")))
            text_format(text, "%s ", field->name);
        if (field->kind == FIELD_WORD)
            text_add(text, *field->word ? field->word : "unknown");
        else if (field->kind == FIELD_NUMBER && field->number < 0)
            text_add(text, "unknown");
        else if (field->kind == FIELD_NUMBER)
            text_add_signed(text, field->number);
        else if (is_one_of(field->name, "stride padding post_padding dilation"))
            window_add_text(text, field->dims);
        else
            dims_add_text(text, &field->dims);
    }
    text_add(text, text->length == start ? "shape unknown" : "");
}

void get_shape_kind(struct cell *cell, const void *shape) {
    cell_string(cell, ((const struct op_shape *)shape)->kind);
}

void get_shape_text(struct cell *cell, const void *member) {
    const struct op_shape *shape = member;
    if (shape->field_count || cell->form == FORM_TEXT)
        op_shape_add_text(cell_text(cell), shape);
}

void get_shape_fields(struct cell *cell, const void *member) {
    const struct op_shape *shape = member;
    struct json *json = cell_nested(cell);
    for (size_t i = 0; i < shape->field_count; i++) {
        const struct op_field *field = &shape->fields[i];
        if (field->kind == FIELD_DIMS)
            dims_write(json, field->name, &field->dims);
        else if (field->kind == FIELD_NUMBER)
            json_optional(json, field->name, field->number);
        else
            json_string(json, field->name, *field->word && !field->is_range ? field->word : NULL);
    }
}

const char *algorithm_short_name(const char *name) {
    const char *mark = name ? strstr(name, "ALGO_") : NULL;
    if (mark)
        return mark[5] >= '0' && mark[5] <= '9' ? mark : mark + 5;
    return name && span_starts(span_of(name), "CUBLAS_GEMM_") ? name + strlen("CUBLAS_GEMM_") : or_unknown(name);
}
