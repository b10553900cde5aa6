#include "tools/trace/value.h"

#include <math.h>

void arguments_decode(struct arguments *arguments, const struct call *call) {
    arguments->call = call;
    arguments->signature = call->function->signature;
    const uint8_t *at = call->arguments.bytes, *outputs = call->outputs.bytes;
    arguments->are_known = arguments_split(arguments->signature, at, at + call->arguments.size, arguments->raw);
    if (call->outputs.size)
        arguments_add_outputs(arguments->signature, outputs, outputs + call->outputs.size, arguments->raw);
}

static struct value value_of_type(const struct function *function, struct value_type type) {
    struct value value = {.kind = type.kind, .size = type.size, .function = function, .count = 1};
    if (type.kind == VALUE_NAMED && (value.type = catalog_type(function->catalog, type.name, function->version)))
        value.size = value.type->size;
    return value;
}

static struct value value_of_bits(const struct function *function, struct value_type type, uint64_t bits) {
    struct value value = value_of_type(function, type);
    value.bits = bits;
    return value.type && value.type->kind != TYPE_ENUM ? (struct value){0} : value;
}

static struct value choose_variant(const struct arguments *arguments, int selector, struct value variant) {
    const struct member *chosen =
        selector < 0 ? NULL : type_member_numbered(variant.type, (int64_t)arguments->raw[selector].value);
    return value_of_type(variant.function, chosen ? chosen->type : (struct value_type){.kind = VALUE_BYTE, .size = 1});
}

struct value argument_value(const struct arguments *arguments, int index) {
    if (index < 0 || !arguments->are_known)
        return (struct value){0};
    const struct parameter *parameter = &arguments->signature->parameters[index];
    const struct argument *raw = &arguments->raw[index];
    if (parameter->access == ACCESS_VALUE)
        return value_of_bits(arguments->call->function, parameter->type, raw->value);
    struct value value = value_of_type(arguments->call->function, parameter->type);
    if (value.type && value.type->kind == TYPE_VARIANT)
        value = choose_variant(arguments, parameter->selector, value);
    value.is_list = parameter->count_kind != COUNT_ONE;
    if (!raw->bytes || !value.size || (!value.is_list && raw->size < value.size))
        return (struct value){0};
    value.bytes = raw->bytes;
    value.count = value.is_list ? raw->size / value.size : 1;
    return value;
}

int argument_find(const struct arguments *arguments, const char *names) {
    for (struct span rest = span_of(names); rest.length;) {
        struct span name = span_cut(&rest, '|');
        for (int i = 0; i < arguments->signature->parameter_count; i++)
            if (span_equals(arguments->signature->parameters[i].name, name))
                return i;
    }
    return NO_PARAMETER;
}

struct value argument_named(const struct arguments *arguments, const char *names) {
    return argument_value(arguments, argument_find(arguments, names));
}

int64_t argument_integer(const struct arguments *arguments, const char *names, int64_t absent) {
    return value_integer(argument_named(arguments, names), absent);
}

struct value call_result(const struct call *call) {
    if (call->outcome != CALL_RETURNED)
        return (struct value){0};
    return value_of_bits(call->function, call->function->signature->result, call->result);
}

const struct member *function_status(const struct function *function, int64_t status) {
    const struct type *type = value_of_type(function, function->signature->result).type;
    return type && type->kind == TYPE_ENUM ? type_member_numbered(type, status) : NULL;
}

struct value value_element(struct value list, size_t index) {
    if (index >= list.count)
        return (struct value){0};
    if (list.bytes)
        list.bytes += index * list.size;
    list.count = 1;
    list.is_list = false;
    return list;
}

struct value value_member(struct value structure, const struct member *member) {
    if (!member || !structure.count || !structure.bytes)
        return (struct value){0};
    struct value field = value_of_type(structure.function, member->type);
    field.is_list = member->count > 0;
    field.count = field.is_list ? member->count : 1;
    /* Rows list nested fields by their paths, so a struct never holds a struct. */
    if (value_is_struct(field) || member->number < 0 || member->number > structure.size ||
        field.size * field.count > structure.size - (size_t)member->number)
        return (struct value){0};
    field.bytes = structure.bytes + member->number;
    return field;
}

struct value value_field(struct value structure, const char *name) {
    return value_member(structure, value_is_struct(structure) ? type_member_named(structure.type, name) : NULL);
}

struct value value_retyped(struct value bytes, enum value_kind kind) {
    size_t size = bytes.count;
    if (bytes.kind != VALUE_BYTE || !size || size > 8 || (size & (size - 1)))
        return bytes;
    return (struct value){.kind = kind, .size = (unsigned)size, .bytes = bytes.bytes, .bits = bytes.bits, .count = 1};
}

int64_t value_integer(struct value value, int64_t absent) {
    if (!value_is_known(value) || !value.count || value_is_struct(value))
        return absent;
    uint64_t bits = value.bytes ? 0 : value.bits;
    if (value.bytes)
        memcpy(&bits, value.bytes, value.size);
    unsigned spare = 64 - 8 * value.size;
    bits <<= spare;
    return value.kind == VALUE_SIGNED || value.kind == VALUE_NAMED ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

uint64_t value_handle(struct value value) {
    uint64_t bits = (uint64_t)value_integer(value, 0);
    return value.kind == VALUE_HANDLE && value.count ? handle_identity(bits, value.size) : bits;
}

double value_real(struct value value) {
    union {
        int64_t bits;
        float narrow;
        double wide;
    } real = {value_integer(value, -1)};
    if (value.kind != VALUE_FLOAT)
        return NAN;
    return value.size == sizeof real.narrow ? real.narrow : real.wide;
}

struct span value_name(struct value value) {
    bool is_enum = value.type && value.type->kind == TYPE_ENUM && value.count;
    const struct member *member = is_enum ? type_member_numbered(value.type, value_integer(value, 0)) : NULL;
    return member ? member->name : span_of("");
}

size_t value_integers(struct value list, int64_t *integers, size_t capacity) {
    for (size_t i = 0; i < list.count && i < capacity; i++)
        integers[i] = value_integer(value_element(list, i), 0);
    return list.count;
}
