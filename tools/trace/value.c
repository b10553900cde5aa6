#include "tools/trace/value.h"
#include "tools/trace/kinds.h"

#include <math.h>

static bool is_factor(const struct signature *signature, int index) {
    const struct parameter *parameter = &signature->parameters[index];
    return signature_keeping(signature, index) == KEPT_NOTHING && parameter->access != ACCESS_OUT &&
           parameter->type.kind != VALUE_POINTER && parameter->type.kind != VALUE_HANDLE;
}

/* A coarse kind keeps only enumerations. */
static uint64_t find_unknown(const struct call *call) {
    const struct signature *signature = call->function->signature;
    uint64_t unknown = 0;
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        bool is_enumeration = parameter->access == ACCESS_VALUE && parameter->type.kind == VALUE_NAMED;
        unknown |=
            (uint64_t)(kind_is(call->kind, KIND_COARSE) ? !is_enumeration
                                                        : parameter->access != ACCESS_VALUE && is_factor(signature, i))
            << i;
    }
    return unknown;
}

void arguments_decode(struct arguments *arguments, const struct call *call) {
    arguments->call = call;
    arguments->signature = call->function->signature;
    const uint8_t *at = call->arguments.bytes, *outputs = call->outputs.bytes;
    arguments->are_known = arguments_split(arguments->signature, at, at + call->arguments.size, arguments->raw);
    arguments->is_stated = call->is_stated;
    arguments->unknown = call->is_stated ? find_unknown(call) : 0;
    if (call->outputs.size)
        arguments_add_outputs(arguments->signature, outputs, outputs + call->outputs.size, arguments->raw);
}

void arguments_take_range(struct arguments *arguments, bool wants_most) {
    const struct kind *kind = arguments->call->kind;
    for (int i = 0, next = 0; i < arguments->signature->parameter_count && next < kind->row->range_count; i++) {
        const struct number_range *range =
            parameter_is_size(&arguments->signature->parameters[i]) ? &kind_ranges(kind)[next++] : NULL;
        if (range && range->least <= range->most) {
            arguments->raw[i].value = wants_most ? range->most : range->least;
            arguments->unknown &= ~(1ULL << i);
        }
    }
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

/* A kind also knows which descriptors were NULL. */
static bool is_kept_as_it_was(const struct arguments *arguments, int index) {
    enum keeping keeping = signature_keeping(arguments->signature, index);
    return keeping == KEPT_VALUE || (keeping == KEPT_CONTENT && !arguments->raw[index].value);
}

static bool may_be_address(const struct argument *raw) {
    uint64_t word;
    return raw->size == sizeof word && word_may_be_address(*(uint64_t *)memcpy(&word, raw->bytes, sizeof word));
}

struct value argument_value(const struct arguments *arguments, int index) {
    if (index < 0 || !arguments->are_known || arguments->unknown >> index & 1)
        return (struct value){0};
    const struct parameter *parameter = &arguments->signature->parameters[index];
    const struct argument *raw = &arguments->raw[index];
    if (parameter->access == ACCESS_VALUE) {
        struct value bits = value_of_bits(arguments->call->function, parameter->type, raw->value);
        bits.is_stated = arguments->is_stated && !is_kept_as_it_was(arguments, index);
        return bits;
    }
    struct value value = value_of_type(arguments->call->function, parameter->type);
    if (value.type && value.type->kind == TYPE_VARIANT)
        value = choose_variant(arguments, parameter->selector, value);
    value.is_list = parameter->count_kind != COUNT_ONE;
    if (!raw->bytes || !value.size || (!value.is_list && raw->size < value.size))
        return (struct value){0};
    if (arguments->is_stated && value.size == 1 && may_be_address(raw))
        return (struct value){0};
    value.is_stated = arguments->is_stated;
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
    field.is_stated = structure.is_stated && field.kind == VALUE_POINTER;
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
    return value.kind == VALUE_HANDLE && value_is_known(value) && value.count ? handle_identity(bits, value.size)
                                                                              : bits;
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
