#include "tools/model/op_shape.h"

#include <ctype.h>
#include <stdio.h>

/* Pads with zeros, because shapes are compared by their bytes. */
static void set_text(char *target, size_t size, struct span text) {
    memset(target, 0, size);
    if (text.length)
        memcpy(target, text.text, text.length < size ? text.length : size - 1);
}

void op_draft_init(struct op_draft *draft, const char *kind) {
    draft->shape = (struct op_shape){.flops = -1, .tensor_bytes = -1, .fields = draft->storage};
    draft->algorithm[0] = '\0';
    draft->algorithm_key = 0;
    draft->is_fallback = false;
    draft->workspace_required = draft->workspace_offered = -1;
    op_draft_set_kind(draft, kind);
}

void op_draft_set_kind(struct op_draft *draft, const char *kind) {
    set_text(draft->shape.kind, sizeof draft->shape.kind, span_of(kind));
}

void op_draft_set_algorithm(struct op_draft *draft, struct span name) {
    set_text(draft->algorithm, sizeof draft->algorithm, name);
    draft->algorithm_key = map_key(name);
}

void op_draft_set_enum_algorithm(struct op_draft *draft, struct value algorithm) {
    char number[24];
    struct span name = value_name(algorithm);
    if (!name.length)
        name = (struct span){number,
                             (size_t)snprintf(number, sizeof number, "%lld", (long long)value_integer(algorithm, 0))};
    if (value_is_known(algorithm))
        op_draft_set_algorithm(draft, name);
}

static struct op_field *add_field(struct op_draft *draft, const char *name, enum op_field_kind kind) {
    struct op_field *field = &draft->storage[draft->shape.field_count];
    draft->shape.field_count += draft->shape.field_count < MAX_OP_FIELDS;
    memset(field, 0, sizeof *field);
    set_text(field->name, sizeof field->name, span_of(name));
    field->kind = kind;
    return field;
}

struct op_field *op_add_dims(struct op_draft *draft, const char *name, const struct dims *dims) {
    struct op_field *field = add_field(draft, name, FIELD_DIMS);
    field->dims.count = dims->count;
    memcpy(field->dims.items, dims->items, dims->count * sizeof *dims->items);
    return field;
}

struct op_field *op_add_number(struct op_draft *draft, const char *name, int64_t number) {
    struct op_field *field = add_field(draft, name, FIELD_NUMBER);
    field->number = number < 0 ? -1 : number;
    return field;
}

struct op_field *op_add_word(struct op_draft *draft, const char *name, const char *word) {
    struct op_field *field = add_field(draft, name, FIELD_WORD);
    set_text(field->word, sizeof field->word, span_of(word ? word : ""));
    return field;
}

struct op_field *op_add_type(struct op_draft *draft, const char *name, const struct data_type *type) {
    return op_add_word(draft, name, type ? type->name : NULL);
}

void enum_short_name(char *name, size_t size, struct value value, int skipped_words) {
    struct span rest = value_name(value);
    for (; skipped_words > 0 && memchr(rest.text, '_', rest.length); skipped_words--)
        span_cut(&rest, '_');
    set_text(name, size, rest);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!*name && value_is_known(value))
        snprintf(name, size, "%lld", (long long)value_integer(value, 0));
}

struct op_field *op_add_enum(struct op_draft *draft, const char *name, struct value value, int skipped_words) {
    struct op_field *field = add_field(draft, name, FIELD_WORD);
    enum_short_name(field->word, sizeof field->word, value, skipped_words);
    return field;
}

void op_add_tensor(struct op_draft *draft, const char *name, const struct tensor *tensor) {
    int64_t bytes = tensor_bytes(tensor), *total = &draft->shape.tensor_bytes;
    bool is_first = true;
    for (size_t i = 0; i < draft->shape.field_count; i++)
        is_first &= draft->storage[i].kind != FIELD_DIMS;
    if (is_first)
        *total = bytes;
    else if (bytes < 0 || *total < 0 || __builtin_add_overflow(*total, bytes, total))
        *total = -1;
    op_add_dims(draft, name, &tensor->dims);
}

void op_add_storage(struct op_draft *draft, const struct tensor *tensor) {
    op_add_type(draft, "dtype", tensor->type);
    op_add_word(draft, "layout", tensor_layout(tensor));
}

static void add_window(struct op_draft *draft, const char *name, const struct dims *dims, int64_t usual) {
    bool is_usual = dims->count;
    for (size_t i = 0; i < dims->count; i++)
        is_usual &= dims->items[i] == usual;
    op_add_dims(draft, name, dims)->is_usual = is_usual;
}

/* The backend API has no group count: a filter has C / groups channels, or every tensor has a dimension of groups. */
static int64_t derive_groups(const struct dims *x, const struct dims *w, bool has_group_dimension) {
    if (x->count < 3 || w->count != x->count)
        return -1;
    if (has_group_dimension)
        return x->items[1];
    return w->items[1] > 0 && x->items[1] % w->items[1] == 0 ? x->items[1] / w->items[1] : -1;
}

void op_add_convolution(struct op_draft *draft, const struct object *x_object, const struct object *w_object,
                        const struct object *y_object, const struct object *descriptor) {
    struct tensor x, w, y;
    struct convolution convolution;
    tensor_decode(&x, x_object);
    tensor_decode(&w, w_object);
    tensor_decode(&y, y_object);
    convolution_decode(&convolution, descriptor);
    bool has_group_dimension = convolution.stride.count && x.dims.count == convolution.stride.count + 3;
    int64_t groups =
        convolution.groups >= 0 ? convolution.groups : derive_groups(&x.dims, &w.dims, has_group_dimension);
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    op_add_tensor(draft, "w", &w);
    op_add_tensor(draft, "y", &y);
    draft->storage[draft->shape.field_count - 1].is_usual = x.dims.count && w.dims.count; /* it follows from them */
    add_window(draft, "stride", &convolution.stride, 1);
    add_window(draft, "padding", &convolution.padding, 0);
    if (memcmp(&convolution.padding, &convolution.post_padding, sizeof convolution.padding) != 0)
        op_add_dims(draft, "post_padding", &convolution.post_padding);
    add_window(draft, "dilation", &convolution.dilation, 1);
    op_add_number(draft, "groups", groups)->is_usual = groups == 1;
    op_add_type(draft, "compute_type", convolution.compute_type)->is_usual = true;
    int64_t outputs = dims_product(&y.dims, 0, y.dims.count);
    int64_t taps = dims_product(&w.dims, 1 + has_group_dimension, w.dims.count);
    draft->shape.flops = outputs < 0 || taps < 0 ? -1 : 2 * (double)outputs * (double)taps;
}

void op_add_product(struct op_draft *draft, int64_t m, int64_t n, int64_t k, int64_t batch,
                    const struct data_type *type) {
    op_add_number(draft, "m", m);
    op_add_number(draft, "n", n);
    op_add_number(draft, "k", k);
    op_add_number(draft, "batch", batch)->is_usual = batch == 1;
    op_add_type(draft, "dtype", type);
    if (m < 0 || n < 0 || k < 0 || batch < 0)
        return;
    double rows = (double)m, columns = (double)n, depth = (double)k;
    double bytes = (double)batch * (rows * depth + depth * columns + rows * columns) * (type ? type->bits : 0) / 8;
    draft->shape.flops = (type && type->name[0] == 'c' ? 8 : 2) * rows * columns * depth * (double)batch;
    draft->shape.tensor_bytes = type && bytes < 1e18 ? (int64_t)bytes : -1;
}

uint64_t op_shape_key(const struct op_shape *shape) {
    return map_key(span_of(shape->kind)) ^
           map_key((struct span){(const char *)shape->fields, shape->field_count * sizeof *shape->fields});
}

struct op_shape op_shape_copy(const struct op_shape *shape) {
    struct op_shape copy = *shape;
    size_t size = shape->field_count * sizeof *shape->fields;
    copy.fields = memcpy(allocate(size), shape->fields, size);
    return copy;
}

const struct op_field *op_shape_field(const struct op_shape *shape, const char *name) {
    for (size_t i = 0; i < shape->field_count; i++)
        if (strcmp(shape->fields[i].name, name) == 0)
            return &shape->fields[i];
    return NULL;
}
