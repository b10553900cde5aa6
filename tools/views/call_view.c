#include "tools/views/call_view.h"

#include "tools/libraries/cublas/matrix.h"
#include "tools/libraries/cudnn/tensor.h"
#include "tools/render/units.h"
#include "tools/views/object_view.h"
#include "tools/views/value_view.h"

#include <math.h>

enum {
    PLAIN_DESCRIPTORS = 4,
    LT_SCALE_TYPE = 1,
    LT_POINTER_MODE = 2,
};

static void descriptors_write(struct json *json, const struct objects *objects, const struct arguments *arguments,
                              int index) {
    struct value handles = argument_value(arguments, index);
    if (handles.is_list)
        json_open(json, NULL, '[');
    for (size_t i = 0; i < handles.count; i++) {
        if (json->plain && i == PLAIN_DESCRIPTORS) {
            json_symbol(json, NULL, span_of("…"));
            break;
        }
        object_write(json, value_element(handles, i), objects_named(objects, arguments, index, i));
    }
    if (handles.is_list)
        json_close(json, ']');
}

/* cuDNN scales with a double when its tensors are doubles, and otherwise with a float. */
static const char *cudnn_scale_type(const struct objects *objects, const struct arguments *arguments) {
    for (int i = 0; i < arguments->signature->parameter_count; i++) {
        struct tensor tensor;
        if (arguments->signature->parameters[i].type.kind == VALUE_HANDLE &&
            tensor_decode(&tensor, objects_named(objects, arguments, i, 0)) && tensor.type)
            return strcmp(tensor.type->name, "fp64") == 0 ? "fp64" : "fp32";
    }
    return "";
}

const char *call_scale_type(const struct objects *objects, const struct arguments *arguments) {
    if (arguments->signature->family == FAMILY_CUDNN)
        return cudnn_scale_type(objects, arguments);
    const struct object *operation = objects_argument(objects, arguments, "computeDesc");
    const struct data_type *type = operation
                                       ? data_type_of_cuda(lt_attribute(operation, LT_SCALE_TYPE, "scaleType", -1))
                                       : data_type_of_compute(argument_integer(arguments, "computeType", -1));
    const struct data_type *result = data_type_of_cuda(argument_integer(arguments, "Ctype", -1));
    if (!type || (operation && lt_attribute(operation, LT_POINTER_MODE, "", 0)) || (result && result->name[0] == 'c'))
        return "";
    return strcmp(type->name, "tf32") == 0 ? "fp32" : type->name;
}

static bool is_scale(const struct parameter *parameter) {
    return parameter->count_kind == COUNT_FIXED &&
           (span_starts(parameter->name, "alpha") || span_starts(parameter->name, "beta"));
}

static double half_to_double(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31 ? NAN : exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* The shim keeps 8 bytes of an untyped alpha or beta. Without a type, those bytes may be mostly something else. */
static void scale_write(struct json *json, const struct objects *objects, const struct arguments *arguments,
                        int index) {
    struct value bytes = argument_value(arguments, index);
    struct span type = span_of(call_scale_type(objects, arguments));
    size_t size = span_starts(type, "fp64") ? 8 : span_starts(type, "fp16") ? 2 : 4;
    bool is_integer = span_is(type, "int32"), is_real = size != 4 || span_starts(type, "fp32");
    if (bytes.count < size || (!is_integer && !is_real)) {
        json_pointer(json, NULL, arguments->raw[index].value);
        return;
    }
    bytes.count = size;
    if (size == 2)
        json_real(json, NULL, half_to_double((uint16_t)value_integer(value_retyped(bytes, VALUE_UNSIGNED), 0)));
    else
        value_write(json, NULL, value_retyped(bytes, is_integer ? VALUE_SIGNED : VALUE_FLOAT));
}

void call_write_argument(struct json *json, const struct model *model, const struct arguments *arguments, int index) {
    const struct signature *signature = arguments->signature;
    const struct parameter *parameter = &signature->parameters[index];
    struct value value = attribute_argument_value(arguments, index);
    bool is_input = parameter->access != ACCESS_OUT;
    /* What a setter or a destructor is about to replace would only distract a reader. */
    bool is_replaced = index == signature->subject && (signature->role == ROLE_CREATE || json->plain);
    bool holds_descriptors = parameter_is_descriptor(parameter) || (parameter->selector >= 0 && !json->plain);
    if (value.kind == VALUE_HANDLE && is_input && holds_descriptors && !is_replaced)
        descriptors_write(json, &model->objects, arguments, index);
    else if (value.kind == VALUE_BYTE && is_scale(parameter))
        scale_write(json, &model->objects, arguments, index);
    else if (!value_is_known(value) && arguments_are_own(arguments) && parameter->access != ACCESS_COPY &&
             (is_input || !arguments->raw[index].value))
        json_pointer(json, NULL, arguments->raw[index].value);
    else
        value_write(json, NULL, value);
}

void call_write_arguments(struct json *json, const struct model *model, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    for (int i = 0; i < arguments.signature->parameter_count; i++) {
        json_key(json, arguments.signature->parameters[i].name);
        call_write_argument(json, model, &arguments, i);
    }
}

const char *call_outcome_name(const struct call *call) {
    static const char *const outcomes[] = {"returned", "in_flight", "unwound", "lost"};
    return outcomes[call->outcome];
}

void call_add_text(struct text *text, const struct model *model, const struct call *call) {
    static const char *const outcomes[] = {"", " has not returned", " was left by an exception or a jump",
                                           " ended in a missing part of the trace"};
    const char *kernel = catalog_kernel(&model->process->catalog, call->kernel);
    struct json plain = {.text = *text, .plain = true};
    json_symbol(&plain, NULL, call->function->signature->name);
    plain.after_value = false;
    json_open(&plain, NULL, '(');
    call_write_arguments(&plain, model, call);
    json_close(&plain, ')');
    text_add(&plain.text, outcomes[call->outcome]);
    if (value_is_known(call_result(call))) {
        text_add(&plain.text, " = ");
        plain.after_value = false;
        value_write(&plain, NULL, call_result(call));
    }
    *text = plain.text;
    if (call_duration(call) >= 0)
        text_format(text, " <%s>", unit_duration(call_duration(call)).text);
    if (call->captured)
        text_add(text, " captured");
    if (kernel) {
        text_add(text, " kernel ");
        text_add_escaped(text, span_of(kernel));
    }
}
