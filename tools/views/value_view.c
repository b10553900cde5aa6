#include "tools/views/value_view.h"

enum {
    PLAIN_ELEMENTS = 16,
    PLAIN_CHARACTERS = 200,
    MAX_NESTING = 8,
    MAX_TEXT = 1 << 20, /* past this, lists are cut: a crafted struct can repeat its bytes in every field */
};

/* A float is shown with its own digits, not with those of the double that holds it. */
static void real_write(struct json *json, struct value value) {
    double real = value_real(value);
    char digits[32];
    for (int precision = 6; value.size == sizeof(float) && precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (strtof(digits, NULL) == (float)real) {
            real = strtod(digits, NULL);
            break;
        }
    }
    json_real(json, NULL, real);
}

static void bytes_write(struct json *json, struct value value) {
    struct text hex = {0};
    size_t shown = json->plain && value.count > PLAIN_ELEMENTS ? PLAIN_ELEMENTS : value.count;
    for (size_t i = 0; i < shown; i++)
        text_format(&hex, "%02x", value.bytes[i]);
    text_add(&hex, shown < value.count ? "…" : "");
    json_span(json, NULL, text_span(&hex));
    text_free(&hex);
}

static void string_write(struct json *json, struct value value) {
    struct span string = {(const char *)value.bytes, strnlen((const char *)value.bytes, value.count)};
    bool is_cut = json->plain && string.length > PLAIN_CHARACTERS;
    json_span(json, NULL, (struct span){string.text, is_cut ? PLAIN_CHARACTERS : string.length});
    text_add(&json->text, is_cut ? "…" : "");
}

/* What follows the first `skip` characters of a field's path. */
static struct span path_rest(const struct member *member, size_t skip) {
    return (struct span){member->name.text + skip, member->name.length - skip};
}

static bool is_dim3(const struct member *members, size_t count, size_t skip) {
    return count == 3 && span_is(path_rest(&members[0], skip), "x") && span_is(path_rest(&members[1], skip), "y") &&
           span_is(path_rest(&members[2], skip), "z");
}

/* Fields whose paths start alike are a nested struct again. */
static void fields_write(struct json *json, struct value value, const struct member *members, size_t count, size_t skip,
                         int nesting) {
    bool as_list = is_dim3(members, count, skip);
    json_open(json, NULL, as_list ? '[' : '{');
    for (size_t i = 0, next; i < count && json->text.length < MAX_TEXT; i = next) {
        struct span rest = path_rest(&members[i], skip), name = nesting < MAX_NESTING ? span_cut(&rest, '.') : rest;
        size_t prefix = skip + name.length + 1;
        if (!as_list)
            json_key(json, name);
        next = i + 1;
        if (prefix > members[i].name.length) {
            value_write(json, NULL, value_member(value, &members[i]));
            continue;
        }
        while (next < count && members[next].name.length >= prefix &&
               memcmp(members[next].name.text, members[i].name.text, prefix) == 0)
            next++;
        fields_write(json, value, members + i, next - i, prefix, nesting + 1);
    }
    json_close(json, as_list ? ']' : '}');
}

static void element_write(struct json *json, struct value value) {
    int64_t integer = value_integer(value, 0);
    struct span name = value_name(value);
    if (!value_is_known(value))
        json_null(json, NULL);
    else if (value_is_struct(value))
        fields_write(json, value, value.type->members.items, value.type->members.count, 0, 0);
    else if (name.length)
        json_symbol(json, NULL, name);
    else if (value.kind == VALUE_FLOAT)
        real_write(json, value);
    else if (value.kind == VALUE_POINTER || value.kind == VALUE_HANDLE)
        json_pointer(json, NULL, (uint64_t)integer);
    else if (value.kind == VALUE_CHAR)
        json_span(json, NULL, (struct span){&(char){(char)integer}, 1});
    else if (value.kind == VALUE_UNSIGNED)
        json_unsigned(json, NULL, (uint64_t)integer);
    else
        json_integer(json, NULL, integer);
}

void value_write(struct json *json, const char *key, struct value value) {
    if (key)
        json_key(json, span_of(key));
    if (!value.is_list) {
        element_write(json, value);
    } else if (value.kind == VALUE_CHAR) {
        string_write(json, value);
    } else if (value.kind == VALUE_BYTE) {
        bytes_write(json, value);
    } else {
        size_t shown = 0, limit = json->plain ? PLAIN_ELEMENTS : SIZE_MAX;
        json_open(json, NULL, '[');
        for (; shown < value.count && shown < limit && json->text.length < MAX_TEXT; shown++)
            element_write(json, value_element(value, shown));
        if (shown < value.count)
            json_symbol(json, NULL, span_of("…"));
        json_close(json, ']');
    }
}

void dims_write(struct json *json, const char *key, const struct dims *dims) {
    if (!dims->count) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '[');
    for (size_t i = 0; i < dims->count; i++)
        json_integer(json, NULL, dims->items[i]);
    json_close(json, ']');
}

void dims_add_text(struct text *text, const struct dims *dims) {
    for (size_t i = 0; i < dims->count; i++) {
        text_add(text, i ? "×" : "");
        text_add_signed(text, dims->items[i]);
    }
    text_add(text, dims->count ? "" : "unknown");
}

void tensor_add_text(struct text *text, const struct tensor *tensor) {
    const char *layout = tensor_layout(tensor);
    dims_add_text(text, &tensor->dims);
    if (tensor->type)
        text_format(text, " %s", tensor->type->name);
    if (layout && strcmp(layout, "strided") == 0) {
        for (size_t i = 0; i < tensor->strides.count; i++) {
            text_add(text, i ? "," : " strides ");
            text_add_signed(text, tensor->strides.items[i]);
        }
    } else if (layout) {
        text_format(text, " %s", layout);
    }
}
