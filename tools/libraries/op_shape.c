#include "tools/libraries/op_shape.h"
#include "tools/base/text.h"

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

void op_draft_set_lower_kind(struct op_draft *draft, struct span kind) {
    set_text(draft->shape.kind, sizeof draft->shape.kind, kind);
    for (char *at = draft->shape.kind; *at; at++)
        *at = (char)tolower((unsigned char)*at);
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

void op_add_argument(struct op_draft *draft, const char *name, const struct arguments *arguments, const char *names) {
    if (argument_find(arguments, names) >= 0)
        op_add_number(draft, name, argument_integer(arguments, names, -1));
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
    draft->shape.flops = (type && data_type_is_complex(type) ? 8 : 2) * rows * columns * depth * (double)batch;
    draft->shape.tensor_bytes = type && bytes < 1e18 ? (int64_t)bytes : -1;
}

void op_field_widen(struct op_field *least, struct op_field *most, const struct op_field *field) {
    for (size_t i = 0; i < op_field_size_count(least) && i < op_field_size_count(field); i++) {
        int64_t size = op_field_sizes(field)[i], *low = op_field_sizes(least) + i, *high = op_field_sizes(most) + i;
        *low = size < *low ? size : *low;
        *high = size > *high ? size : *high;
    }
}

void op_field_show_range(struct op_field *least, const struct op_field *most) {
    struct text text = {0};
    bool varies = false, is_known = true;
    for (size_t i = 0; i < op_field_size_count(least); i++) {
        int64_t low = op_field_sizes(least)[i], high = op_field_sizes(most)[i];
        text_format(&text, "%s%lld", i ? "×" : "", (long long)low);
        if (high > low)
            text_format(&text, "…%lld", (long long)high);
        varies |= high > low;
        is_known &= low >= 0;
    }
    if (varies) {
        set_text(least->word, sizeof least->word, is_known ? text_span(&text) : span_of(""));
        least->kind = FIELD_WORD;
        least->is_usual = false;
        least->is_range = true;
    }
    text_free(&text);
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

const char *op_shape_word(const struct op_shape *shape, const char *name) {
    const struct op_field *field = op_shape_field(shape, name);
    return field && field->kind == FIELD_WORD ? field->word : "";
}

int64_t op_shape_number(const struct op_shape *shape, const char *name) {
    const struct op_field *field = op_shape_field(shape, name);
    return field && field->kind == FIELD_NUMBER ? field->number : -1;
}
