#include "tools/repro/values.h"

#include "tools/base/pattern.h"
#include "tools/repro/buffers.h"

#include <inttypes.h>

const char *address_expression(struct program *program, uint64_t address) {
    if (!address)
        return "NULL";
    const char *buffer = address_is_wild(address) ? NULL : buffer_expression(program, address);
    if (!buffer && !address_is_wild(address))
        buffer = buffer_of_size(program, span_of("buffer"), address, -1);
    return buffer ? buffer : program_string(program, "(void *)0x%" PRIx64, address);
}

static void add_struct(struct text *text, struct program *program, struct value structure) {
    text_add(text, "{");
    for (size_t i = 0; i < structure.type->members.count && !program->refusal; i++) {
        const struct member *member = &structure.type->members.items[i];
        struct value field = value_member(structure, member);
        if (!span_matches(member->name, "[a-zA-Z_]*([a-zA-Z0-9_.])"))
            program_refuse(program, "the trace names a field, %.*s, that is not one of CUDA's", SPAN(member->name));
        text_format(text, "%s.%.*s = %s", i ? ", " : "", SPAN(member->name),
                    field.is_list ? value_initialiser(program, field) : value_expression(program, field));
    }
    text_add(text, "}");
}

const char *value_expression(struct program *program, struct value value) {
    struct text text = {0};
    struct span name = value_name(value);
    int64_t number = value_integer(value, 0);
    if (!value_is_known(value) || (value.kind == VALUE_HANDLE && number))
        program_refuse(program, "the trace lacks a part of a structure that it is given");
    if (value.kind == VALUE_POINTER || value.kind == VALUE_HANDLE)
        return address_expression(program, value.kind == VALUE_POINTER ? (uint64_t)number : 0);
    if (value_is_struct(value))
        add_struct(&text, program, value);
    else if (value.kind == VALUE_FLOAT)
        c_add_real(&text, value_real(value), value.size == sizeof(float));
    else if (c_is_constant(name))
        text_add_span(&text, name);
    else if (value.kind == VALUE_BYTE || (value.kind == VALUE_UNSIGNED && (uint64_t)number >> 48))
        text_add_hex(&text, (uint64_t)number);
    else
        c_add_integer(&text, number);
    return *VECTOR_PUSH(program->strings) = text_take(&text);
}

const char *value_initialiser(struct program *program, struct value list) {
    struct text text = {0};
    text_add(&text, list.count ? "{" : "{0");
    for (size_t i = 0; i < list.count && !program->refusal; i++)
        text_format(&text, "%s%s", i ? ", " : "", value_expression(program, value_element(list, i)));
    text_add(&text, "}");
    return *VECTOR_PUSH(program->strings) = text_take(&text);
}

const char *value_type_name(struct program *program, struct value value) {
    switch (value.kind) {
    case VALUE_FLOAT:
        return value.size == sizeof(float) ? "float" : "double";
    case VALUE_POINTER:
    case VALUE_HANDLE:
        return "void *";
    case VALUE_CHAR:
        return "char";
    case VALUE_NAMED:
        return value_is_struct(value) ? "cudnnFraction_t" : "int"; /* the one struct that an untyped pointer leads to */
    default:
        return program_string(program, "%sint%u_t", value.kind == VALUE_SIGNED ? "" : "u", 8 * value.size);
    }
}

/* cuBLASLt takes attributes as bytes, so the tables do not know their types. */
static const struct {
    const char *attributes, *prefix, *constants;
} lt_constants[] = {
    {"*_TRANS[ABC]", "CUBLAS_OP_", "0=N 1=T 2=C"},
    {"*_LAYOUT_ORDER", "CUBLASLT_ORDER_", "0=COL 1=ROW 2=COL32"},
    {"*_POINTER_MODE", "CUBLASLT_POINTER_MODE_", "0=HOST 1=DEVICE 2=DEVICE_VECTOR"},
    {"*_EPILOGUE", "CUBLASLT_EPILOGUE_",
     "1=DEFAULT 2=RELU 4=BIAS 6=RELU_BIAS 32=GELU 36=GELU_BIAS 130=RELU_AUX 134=RELU_AUX_BIAS 136=DRELU "
     "152=DRELU_BGRAD "
     "160=GELU_AUX 164=GELU_AUX_BIAS 192=DGELU 208=DGELU_BGRAD 256=BGRADA 512=BGRADB"},
    {"*_@(DATA|SCALE|LAYOUT)_TYPE", "CUDA_R_", "0=32F 1=64F 2=16F 3=8I 10=32I 14=16BF 28=8F_E4M3 29=8F_E5M2"},
};

const char *lt_attribute_expression(struct program *program, struct span attribute, struct value value) {
    for (size_t i = 0; value.kind == VALUE_SIGNED && i < COUNT_OF(lt_constants); i++) {
        if (!span_matches(attribute, lt_constants[i].attributes))
            continue;
        for (struct span rest = span_of(lt_constants[i].constants); rest.length;) {
            struct span name = span_cut(&rest, ' ');
            if (span_number(span_cut(&name, '=')) == value_integer(value, -1))
                return program_string(program, "%s%.*s", lt_constants[i].prefix, SPAN(name));
        }
    }
    return value_expression(program, value);
}
