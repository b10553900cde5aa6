#include "tools/repro/arguments.h"

#include "tools/base/pattern.h"
#include "tools/libraries/cublas/cublas.h"
#include "tools/repro/backend.h"
#include "tools/repro/buffers.h"
#include "tools/repro/values.h"
#include "tools/state/attribute.h"
#include "tools/state/stand_ins.h"
#include "tools/views/call_view.h"

#include <inttypes.h>

enum {
    STRING_BYTES = 4096,
    MOST_OUTPUTS = 1 << 20,
    HALF_ONE = 0x3c00,
};

/* "int" for "const int *". */
static struct span pointee(const struct parameter *parameter) {
    struct span type = parameter->c_type;
    if (span_starts(type, "const "))
        span_cut(&type, ' ');
    if (type.length && type.text[type.length - 1] == '*')
        type.length--;
    while (type.length && type.text[type.length - 1] == ' ')
        type.length--;
    return type;
}

static const char *element_type(struct program *program, const struct parameter *parameter, struct value value) {
    struct span type = pointee(parameter);
    return span_is(type, "void") ? value_type_name(program, value) : program_type(program, type);
}

static int64_t requested_count(const struct arguments *arguments, const struct parameter *parameter) {
    switch (parameter->count_kind) {
    case COUNT_PARAMETER:
        return value_integer(argument_value(arguments, parameter->count), -1);
    case COUNT_FIXED:
        return parameter->count;
    case COUNT_TERMINATED:
        return STRING_BYTES;
    default:
        return 1;
    }
}

static const char *declare_output(struct program *program, const struct parameter *parameter, const char *type,
                                  int64_t count) {
    const char *name = program_name(program, parameter->name);
    if (count > MOST_OUTPUTS)
        program_refuse(program, "%.*s has an absurd length", SPAN(parameter->name));
    if (parameter->count_kind != COUNT_ONE) {
        program_line(program, "static %s %s[%" PRId64 "];", type, name, count > 0 ? count : 1);
        return name;
    }
    program_line(program, "%s%s%s;", type, type[strlen(type) - 1] == '*' ? "" : " ", name);
    return program_string(program, "&%s", name);
}

static const char *output(struct replay *replay, const struct parameter *parameter) {
    struct program *program = replay->program;
    const struct arguments *arguments = &replay->arguments;
    int64_t count = requested_count(arguments, parameter);
    if (cublas_updates_output(arguments->call->function))
        program_refuse(program, "the trace lacks what %.*s held before the call", SPAN(parameter->name));
    if (parameter->selector >= 0 &&
        span_matches(value_name(argument_value(arguments, parameter->selector)), "*_DESCRIPTOR"))
        return backend_answer_slots(program, arguments, count);
    const char *answer = map_get(&program->answers, map_key(parameter->name));
    if (answer && parameter->count_kind == COUNT_ONE && parameter->type.kind != VALUE_HANDLE)
        return program_string(program, "&%s", answer);
    int64_t offered = buffer_asked_as(program, parameter->name);
    if (offered >= 0) {
        const char *name = program_name(program, parameter->name);
        program_line(program, "%s %s = %" PRId64 ";", program_type(program, pointee(parameter)), name, offered);
        return program_string(program, "&%s", name);
    }
    if (!span_is(pointee(parameter), "void"))
        return declare_output(program, parameter, program_type(program, pointee(parameter)), count);
    /* Room for the largest kind of element. */
    return declare_output(program, parameter, "int64_t",
                          parameter->selector >= 0 && count <= MOST_OUTPUTS ? 2 * count : count);
}

static const char *plain_pointer(struct replay *replay, const struct parameter *parameter, uint64_t address) {
    struct program *program = replay->program;
    const struct signature *signature = replay->arguments.signature;
    bool is_known = memory_find(program->memory, address, NULL);
    bool is_number = !memchr(parameter->c_type.text, '*', parameter->c_type.length);
    const char *expression;
    if (!is_known && !address_is_wild(address) && signature->traits & TRAIT_QUESTION &&
        signature->family <= FAMILY_RUNTIME && span_matches(parameter->c_type, "?(struct )@(cuda|CU)+([!*]) \\*"))
        return declare_output(program, parameter, program_type(program, pointee(parameter)), 1);
    if (!is_known && address && signature->role == ROLE_DESTROY && program->has_all_memory) {
        program_note(program, "%.*s was no live allocation. It is passed as it was.", SPAN(parameter->name));
        expression = program_string(program, "(void *)0x%" PRIx64, address);
    } else {
        expression = address_expression(program, address);
    }
    return is_number ? program_string(program, "(%s)%s", program_type(program, parameter->c_type), expression)
                     : expression;
}

/* The type of alpha or beta, where the parameter does not say. NULL if the trace does not either. */
static const char *scale_type(const struct replay *replay, enum value_kind *kind, unsigned *size) {
    static const struct {
        const char *prefix, *type;
        enum value_kind kind;
        unsigned size;
    } types[] = {{"fp32", "float", VALUE_FLOAT, 4},
                 {"fp64", "double", VALUE_FLOAT, 8},
                 {"int32", "int32_t", VALUE_SIGNED, 4},
                 {"fp16", "uint16_t", VALUE_UNSIGNED, 2}};
    struct span name = span_of(call_scale_type(replay->program->objects, &replay->arguments));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (span_starts(name, types[i].prefix)) {
            *kind = types[i].kind;
            *size = types[i].size;
            return types[i].type;
        }
    }
    return NULL;
}

static const char *scale(struct replay *replay, const struct parameter *parameter, struct value bytes) {
    struct program *program = replay->program;
    enum value_kind kind;
    unsigned size;
    const char *type = scale_type(replay, &kind, &size);
    if (type && bytes.count >= size) {
        bytes.count = size;
        return program_string(program, "&(%s){%s}", type, value_expression(program, value_retyped(bytes, kind)));
    }
    program_note(program, "The type of %.*s is unknown, so its first bytes are passed as they were.",
                 SPAN(parameter->name));
    return program_string(program, "(uint64_t[]){0x%" PRIx64 ", 0}",
                          (uint64_t)value_integer(value_retyped(bytes, VALUE_UNSIGNED), 0));
}

/* The shim reads cuBLAS's alpha and beta only where they plainly are on the host, and a repeat has neither. */
static const char *unread_scale(struct replay *replay, const struct parameter *parameter, uint64_t address) {
    struct program *program = replay->program;
    enum value_kind kind;
    unsigned size;
    if (address_is_on_device(program, address)) {
        program_note(program, "%.*s was in device memory, and is 0 here.", SPAN(parameter->name));
        return buffer_of_size(program, parameter->name, address, -1);
    }
    const char *type = span_is(pointee(parameter), "void") ? scale_type(replay, &kind, &size)
                                                           : program_type(program, pointee(parameter));
    if (!type)
        program_refuse(program, "the trace has neither the value nor the type of %.*s", SPAN(parameter->name));
    program_note(program, "The value of %.*s is not captured, and is 1 here.", SPAN(parameter->name));
    return !type ? "" : program_string(program, "&(%s){%d}", type, strcmp(type, "uint16_t") == 0 ? HALF_ONE : 1);
}

static const char *handles(struct replay *replay, int index, struct value list) {
    struct text text = {0};
    for (size_t i = 0; i < list.count && !replay->program->refusal; i++)
        text_format(&text, "%s%s", i ? ", " : "",
                    replay->handle_expression(replay, index, i, (uint64_t)value_integer(value_element(list, i), 0)));
    const char *initialiser = program_string(replay->program, "{%s}", list.count ? text_string(&text) : "NULL");
    text_free(&text);
    return initialiser;
}

static const char *input(struct replay *replay, int index) {
    struct program *program = replay->program;
    const struct arguments *arguments = &replay->arguments;
    const struct parameter *parameter = &arguments->signature->parameters[index];
    struct value value = argument_value(arguments, index), typed = attribute_argument_value(arguments, index);
    int64_t wanted = requested_count(arguments, parameter);
    if (value.kind == VALUE_BYTE && parameter->count_kind == COUNT_FIXED)
        return scale(replay, parameter, value);
    if (parameter->count_kind == COUNT_TERMINATED ? value.count >= STRING_BYTES - 1 : (int64_t)value.count < wanted)
        program_refuse(program, "the trace keeps only the start of %.*s in %s", SPAN(parameter->name),
                       replay->function);
    if (value.kind == VALUE_CHAR) {
        struct text text = {0};
        c_add_string(&text, (struct span){(const char *)value.bytes, value.count});
        return *VECTOR_PUSH(program->strings) = text_take(&text);
    }
    const char *type = element_type(program, parameter, typed);
    if (value.kind == VALUE_BYTE && typed.kind != VALUE_BYTE)
        return program_string(
            program, "&(%s){%s}", type,
            lt_attribute_expression(program, value_name(argument_value(arguments, arguments->signature->key)), typed));
    if (value_is_struct(value) && !value.is_list && strcmp(type, "uint16_t") == 0)
        return program_string(program, "&(uint16_t){%" PRId64 "}", value_integer(value_field(value, "__x"), 0));
    if (value_is_struct(value) && !value.is_list)
        return program_string(program, "&(%s)%s", type, value_expression(program, value));
    const char *elements =
        value.kind == VALUE_HANDLE ? handles(replay, index, value) : value_initialiser(program, value);
    if (value.kind == VALUE_HANDLE && value.count == 1 && elements[1] != '(' && strcmp(elements, "{NULL}") != 0)
        return program_string(program, "&%.*s", (int)strlen(elements) - 2, elements + 1);
    return program_string(program, value.is_list ? "(%s[])%s" : "&(%s)%s", type, elements);
}

const char *argument_expression(struct replay *replay, int index) {
    struct program *program = replay->program;
    const struct arguments *arguments = &replay->arguments;
    const struct parameter *parameter = &arguments->signature->parameters[index];
    const struct argument *raw = &arguments->raw[index];
    struct value value = argument_value(arguments, index);
    if (replay->subject && index == arguments->signature->subject)
        return replay->subject;
    if (parameter->access == ACCESS_COPY)
        return program_string(program, "(%s)%s", program_type(program, parameter->c_type),
                              value_expression(program, value));
    if (parameter->access == ACCESS_VALUE && value.kind == VALUE_HANDLE)
        return replay->handle_expression(replay, index, 0, value_handle(value));
    if (parameter->access == ACCESS_VALUE && value.kind == VALUE_POINTER)
        return plain_pointer(replay, parameter, raw->value);
    if (parameter->access == ACCESS_VALUE)
        return value_expression(program, value);
    if (address_is_wild(raw->value))
        return address_expression(program, raw->value);
    if (parameter->access == ACCESS_OUT)
        return output(replay, parameter);
    if (value_is_known(value))
        return input(replay, index);
    if (parameter->access == ACCESS_HOST_IN || (address_is_stand_in(raw->value) && !raw->bytes))
        return unread_scale(replay, parameter, raw->value);
    if (requested_count(arguments, parameter) <= 0)
        return "(void *)&(int64_t){0}";
    if (raw->bytes)
        program_refuse(program, "the trace does not describe the type of %.*s", SPAN(parameter->name));
    program_note(program, "%.*s pointed to memory that the host could not read. It is passed as it was.",
                 SPAN(parameter->name));
    return program_string(program, "(void *)0x%" PRIx64, raw->value);
}
