#include "tools/state/attribute.h"

#include "tools/state/objects.h"

static struct value record_argument(const struct record *record, const char *names) {
    struct arguments arguments;
    arguments.signature = record->call.function->signature;
    int parameter = argument_find(&arguments, names);
    if (parameter == NO_PARAMETER)
        return (struct value){0};
    arguments_decode(&arguments, &record->call);
    return argument_value(&arguments, parameter);
}

struct value object_argument(const struct object *object, const char *names) {
    for (size_t i = object ? object->settings.count : 0; i-- > 0;) {
        struct value value = record_argument(object->settings.items[i], names);
        if (value_is_known(value))
            return value;
    }
    return object && object->creation ? record_argument(object->creation, names) : (struct value){0};
}

const struct record *object_attribute_record(const struct object *object, uint32_t attribute) {
    for (size_t i = object ? object->settings.count : 0; i-- > 0;) {
        const struct record *record = object->settings.items[i];
        if (record->key == attribute && record->call.function->signature->key >= 0)
            return record;
    }
    return NULL;
}

static int value_parameter(const struct signature *signature) {
    for (int i = signature->key + 1; signature->key >= 0 && i < signature->parameter_count; i++)
        if (signature->parameters[i].access != ACCESS_VALUE && signature->parameters[i].count_kind != COUNT_ONE)
            return i;
    return signature->key >= 0 && signature->key + 1 < signature->parameter_count ? signature->key + 1 : NO_PARAMETER;
}

int record_attribute_parameter(const struct record *record) {
    return value_parameter(record->call.function->signature);
}

static bool span_ends(struct span span, const char *suffix) {
    size_t length = strlen(suffix);
    return span.length >= length && memcmp(span.text + span.length - length, suffix, length) == 0;
}

struct value attribute_argument_value(const struct arguments *arguments, int parameter) {
    struct value value = argument_value(arguments, parameter);
    const struct signature *signature = arguments->signature;
    if (value.kind != VALUE_BYTE || signature->family != FAMILY_CUBLASLT || parameter != value_parameter(signature))
        return value;
    struct span name = value_name(argument_value(arguments, signature->key));
    if (span_ends(name, "_POINTER") || span_ends(name, "_ARRAY"))
        return value_retyped(value, VALUE_POINTER);
    if (span_ends(name, "_WAVES_COUNT"))
        return value_retyped(value, value.count == sizeof(float) ? VALUE_FLOAT : VALUE_SIGNED);
    return value_retyped(value, span_ends(name, "_BYTES") || span_ends(name, "_MASK") ? VALUE_UNSIGNED : VALUE_SIGNED);
}

struct value record_attribute_value(const struct record *record) {
    struct arguments arguments;
    arguments_decode(&arguments, &record->call);
    return attribute_argument_value(&arguments, record_attribute_parameter(record));
}

struct span record_attribute_name(const struct record *record) {
    struct arguments arguments;
    arguments_decode(&arguments, &record->call);
    return value_name(argument_value(&arguments, arguments.signature->key));
}

struct value object_attribute(const struct object *object, uint32_t attribute) {
    const struct record *record = object_attribute_record(object, attribute);
    return record ? record_attribute_value(record) : (struct value){0};
}

const struct object *object_attribute_child(const struct object *object, uint32_t attribute, size_t element) {
    const struct record *record = object_attribute_record(object, attribute);
    return record ? record_child(record, record_attribute_parameter(record), element) : NULL;
}

const struct object *object_source(const struct object *object) {
    const struct record *getter = object ? object->filling : NULL;
    return getter ? record_child(getter, getter->call.function->signature->subject, 0) : NULL;
}

bool parameter_is_descriptor(const struct parameter *parameter) {
    static const char *const marks[] = {"Descriptor_t", "Desc_t", "Layout_t", "Preference_t", "ParamPack_t"};
    struct span type = parameter_base_type(parameter);
    for (size_t i = 0; parameter->type.kind == VALUE_HANDLE && i < COUNT_OF(marks); i++)
        if (span_ends(type, marks[i]))
            return true;
    return false;
}
