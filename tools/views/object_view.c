#include "tools/views/object_view.h"

#include "tools/libraries/cublas/matrix.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"
#include "tools/libraries/cudnn/tensor.h"
#include "tools/views/value_view.h"

enum {
    MAX_NAMES = 64,
    PLAIN_BUDGET = 2000, /* bytes of one descriptor, after which its children are shown as handles */
    JSON_BUDGET = 512 << 10,
};

struct writing {
    struct json *json;
    size_t until;
    struct span names[MAX_NAMES]; /* the keys written so far */
    size_t name_count;
};

static void write_within(struct json *json, struct value handle, const struct object *object, size_t until);

/* Fails if a later setting has already given this key. */
static bool claim(struct writing *writing, struct span name) {
    for (size_t i = 0; i < writing->name_count; i++)
        if (span_equals(writing->names[i], name))
            return false;
    if (writing->name_count == MAX_NAMES)
        return false;
    writing->names[writing->name_count++] = name;
    return true;
}

static const char *claimed(struct writing *writing, const char *name) {
    claim(writing, span_of(name));
    return name;
}

static struct span without_prefix(struct span name, const char *prefix) {
    size_t length = span_starts(name, prefix) ? strlen(prefix) : 0;
    return (struct span){name.text + length, name.length - length};
}

static void member_write(struct writing *writing, const struct record *record, int parameter, struct value value) {
    struct json *json = writing->json;
    if (value.kind != VALUE_HANDLE) {
        value_write(json, NULL, value);
        return;
    }
    if (value.is_list)
        json_open(json, NULL, '[');
    for (size_t i = 0; i < value.count; i++) {
        struct value handle = value_element(value, i);
        const struct object *child = record_child(record, parameter, i);
        const struct signature *maker = child && child->creation ? child->creation->call.function->signature : NULL;
        if (child && (!maker || parameter_is_descriptor(&maker->parameters[maker->subject])))
            write_within(json, handle, child, writing->until);
        else
            value_write(json, NULL, handle);
    }
    if (value.is_list)
        json_close(json, ']');
}

static void attribute_write(struct writing *writing, const struct record *record) {
    struct span name = record_attribute_name(record);
    char number[16];
    if (!name.length)
        name = (struct span){number, (size_t)snprintf(number, sizeof number, "%u", record->key)};
    else if (!claim(writing, name))
        return;
    json_key(writing->json,
             writing->json->plain ? without_prefix(without_prefix(name, "CUDNN_ATTR_"), "CUBLASLT_") : name);
    struct value value = record_attribute_value(record);
    bool stays_list = record->key == ATTR_OPERATIONGRAPH_OPS || value.kind == VALUE_CHAR || value.kind == VALUE_BYTE;
    member_write(writing, record, record_attribute_parameter(record),
                 value.count == 1 && !stays_list ? value_element(value, 0) : value);
}

static void arguments_write(struct writing *writing, const struct record *record) {
    struct arguments arguments;
    arguments_decode(&arguments, &record->call);
    for (int i = 0; i < arguments.signature->parameter_count; i++) {
        const struct parameter *parameter = &arguments.signature->parameters[i];
        if (i == arguments.signature->subject || !claim(writing, parameter->name))
            continue;
        json_key(writing->json, parameter->name);
        member_write(writing, record, i, argument_value(&arguments, i));
    }
}

static void records_write(struct writing *writing, const struct object *object) {
    /* Attributes have distinct keys, and read best in the order in which they were set. Other setters overlap. */
    for (size_t i = object->settings.count; i-- > 0;)
        if (object->settings.items[i]->call.function->signature->key < 0)
            arguments_write(writing, object->settings.items[i]);
    if (object->creation && !(writing->json->plain && value_is_known(backend_type(object))))
        arguments_write(writing, object->creation);
    for (size_t i = 0; i < object->settings.count; i++)
        if (object->settings.items[i]->call.function->signature->key >= 0)
            attribute_write(writing, object->settings.items[i]);
    const struct object *source = object_source(object);
    if (source) {
        json_key(writing->json, span_of("source"));
        struct value handle = {VALUE_HANDLE, sizeof(uint64_t), .bits = source->handle, .count = 1,
                               .is_stated = !source->handle};
        write_within(writing->json, handle, source, writing->until);
        json_integer(writing->json, "source_element", object->filling_element);
    }
}

/* Gives the shape under the same keys for every setter. Says whether that is all there is to show. */
static bool shape_write(struct writing *writing, const struct object *object) {
    struct json *json = writing->json;
    struct tensor tensor;
    struct convolution convolution;
    struct matrix matrix;
    if (tensor_decode(&tensor, object) && json->plain) {
        json_begin_value(json, NULL);
        tensor_add_text(&json->text, &tensor);
        return true;
    }
    if (tensor.dims.count) {
        dims_write(json, claimed(writing, "dims"), &tensor.dims);
        dims_write(json, claimed(writing, "strides"), &tensor.strides);
        value_write(json, claimed(writing, "dataType"), tensor.data_type);
        json_string(json, "layout", tensor_layout(&tensor));
        if (value_is_known(tensor.format))
            value_write(json, claimed(writing, "format"), tensor.format);
        return !backend_is_set(object);
    }
    if (convolution_decode(&convolution, object)) {
        dims_write(json, "stride", &convolution.stride);
        dims_write(json, "padding", &convolution.padding);
        dims_write(json, "dilation", &convolution.dilation);
        if (convolution.groups >= 0)
            json_integer(json, "groups", convolution.groups);
        return json->plain;
    }
    if (matrix_decode(&matrix, object)) {
        json_optional(json, claimed(writing, "rows"), matrix.rows);
        json_optional(json, claimed(writing, "cols"), matrix.columns);
        json_optional(json, claimed(writing, "ld"), matrix.leading);
        json_optional(json, "batch", matrix.batch);
    }
    return false;
}

/* The engine as cuDNN reported it. In plain text the graph follows directly, without the descriptors between. */
static bool plan_write(struct writing *writing, const struct object *object) {
    struct json *json = writing->json;
    struct plan plan;
    if (!backend_is_set(object) || (!object_attribute_record(object, ATTR_EXECUTION_PLAN_ENGINE_CONFIG) &&
                                    !object_attribute_record(object, ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)))
        return false;
    plan_decode(&plan, object);
    struct text tag = {0};
    if (plan.engine >= 0) {
        plan_add_tag(&tag, &plan);
        json_symbol(json, "engine", text_span(&tag));
    } else {
        json_null(json, "engine");
    }
    text_free(&tag);
    json_optional(json, "workspace_bytes", plan.workspace);
    const struct record *operations = object_attribute_record(plan.graph, ATTR_OPERATIONGRAPH_OPS);
    if (json->plain && operations) {
        json_key(json, span_of("operations"));
        member_write(writing, operations, record_attribute_parameter(operations), record_attribute_value(operations));
    }
    return json->plain && operations;
}

static void write_within(struct json *json, struct value handle, const struct object *object, size_t until) {
    if (json->text.length > until)
        object = NULL;
    if (json->plain && (!object || (!object->settings.count && !object->creation))) {
        value_write(json, NULL, handle);
        return;
    }
    struct writing writing = {.json = json, .until = until};
    json_open(json, NULL, '{');
    if (!json->plain)
        value_write(json, claimed(&writing, "handle"), handle);
    size_t start = json->text.length;
    if (object && !shape_write(&writing, object) && !plan_write(&writing, object))
        records_write(&writing, object);
    if (json->plain && json->text.length == start)
        value_write(json, NULL, handle);
    if (object && object->destruction && json->plain)
        json_symbol(json, NULL, span_of("destroyed"));
    else if (object && object->destruction)
        json_bool(json, "destroyed", true);
    json_close(json, '}');
}

void object_write(struct json *json, struct value handle, const struct object *object) {
    write_within(json, handle, object, json->plain ? json->text.length + PLAIN_BUDGET : JSON_BUDGET);
}
