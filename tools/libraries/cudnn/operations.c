/* The operations of cuDNN's legacy API. */
#include "tools/libraries/cudnn/cudnn.h"

#include <stdio.h>

enum {
    MAX_GENERIC_TENSORS = 3,
    RNN_BIDIRECTIONAL = 1,
};

static void take_workspace(struct op_draft *draft, const struct arguments *arguments) {
    int offered = argument_find(arguments, "workSpaceSizeInBytes|workspaceSizeInBytes|workSpaceSize");
    if (offered >= 0 && arguments->signature->parameters[offered].access == ACCESS_VALUE)
        draft->workspace_offered = value_integer(argument_value(arguments, offered), -1);
    else
        draft->workspace_required = argument_integer(arguments, "sizeInBytes|workSpaceSize", -1);
}

static struct tensor tensor_argument(const struct objects *objects, const struct arguments *arguments,
                                     const char *names) {
    struct tensor tensor;
    tensor_decode(&tensor, objects_argument(objects, arguments, names));
    return tensor;
}

static void add_activation(struct op_draft *draft, const char *name, const struct objects *objects,
                           const struct arguments *arguments) {
    const struct object *activation = objects_argument(objects, arguments, "activationDesc");
    if (activation)
        op_add_enum(draft, name, object_argument(activation, "mode"), 2);
}

void describe_convolution(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    /* Each name stands for the forward x, w or y in one direction only, except for gradDesc. */
    bool is_data_gradient = strcmp(draft->shape.kind, "conv_bwd_data") == 0;
    op_add_convolution(draft,
                       objects_argument(objects, arguments, is_data_gradient ? "dxDesc|gradDesc" : "xDesc|srcDesc"),
                       objects_argument(objects, arguments, "wDesc|filterDesc|dwDesc|gradDesc"),
                       objects_argument(objects, arguments, "yDesc|destDesc|dyDesc|diffDesc"),
                       objects_argument(objects, arguments, "convDesc"));
    add_activation(draft, "activation", objects, arguments);
    op_draft_set_enum_algorithm(draft, argument_named(arguments, "algo"));
    take_workspace(draft, arguments);
}

void describe_normalisation(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    struct tensor x = tensor_argument(objects, arguments, "xDesc");
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    op_add_enum(draft, "mode", argument_named(arguments, "mode"), 2);
    bool is_inference = strstr(arguments->call->function->name, "Inference");
    op_add_word(draft, "phase", is_inference ? "inference" : "training")->is_usual = !is_inference;
    if (argument_integer(arguments, "bnOps|normOps", 0))
        op_add_enum(draft, "fused", argument_named(arguments, "bnOps|normOps"), 4);
    op_draft_set_enum_algorithm(draft, argument_named(arguments, "algo"));
    take_workspace(draft, arguments);
}

static struct dims pooling_dims(const struct arguments *setter, const char *array, const char *height,
                                const char *width) {
    if (argument_find(setter, height) < 0)
        return dims_of(argument_named(setter, array));
    return (struct dims){2, {argument_integer(setter, height, -1), argument_integer(setter, width, -1)}};
}

void describe_pooling(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    struct tensor x = tensor_argument(objects, arguments, "xDesc"), y = tensor_argument(objects, arguments, "yDesc");
    const struct record *record =
        object_setting(objects_argument(objects, arguments, "poolingDesc"), "cudnnSetPooling");
    struct dims window = {0}, stride = {0}, padding = {0};
    struct value mode = {0};
    if (record) {
        struct arguments setter;
        arguments_decode(&setter, &record->call);
        mode = argument_named(&setter, "mode");
        window = pooling_dims(&setter, "windowDimA", "windowHeight", "windowWidth");
        stride = pooling_dims(&setter, "strideA", "verticalStride", "horizontalStride");
        padding = pooling_dims(&setter, "paddingA", "verticalPadding", "horizontalPadding");
    }
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    op_add_tensor(draft, "y", &y);
    op_add_enum(draft, "mode", mode, 2);
    op_add_dims(draft, "window", &window);
    op_add_dims(draft, "stride", &stride);
    op_add_dims(draft, "padding", &padding);
}

/* As steps, batch and features. Before cuDNN 8 there is a tensor for each step, of which the first is the largest. */
static struct tensor rnn_input(const struct objects *objects, const struct arguments *arguments) {
    const struct object *data = objects_argument(objects, arguments, "xDesc|dxDesc");
    struct tensor x;
    if (tensor_decode(&x, data) && x.dims.count >= 2) {
        x.dims = (struct dims){3, {argument_integer(arguments, "seqLength", -1), x.dims.items[0], x.dims.items[1]}};
        x.strides = (struct dims){0};
    } else if (object_setting(data, "cudnnSetRNNData")) {
        x.dims = (struct dims){3,
                               {value_integer(object_argument(data, "maxSeqLength"), -1),
                                value_integer(object_argument(data, "batchSize"), -1),
                                value_integer(object_argument(data, "vectorSize"), -1)}};
        x.type = data_type_of_cudnn(value_integer(object_argument(data, "dataType"), -1));
    }
    return x;
}

void describe_rnn(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    const struct object *rnn = objects_argument(objects, arguments, "rnnDesc");
    struct tensor x = rnn_input(objects, arguments);
    int64_t hidden = value_integer(object_argument(rnn, "hiddenSize"), -1);
    int64_t projection = value_integer(object_argument(rnn, "projSize|recProjSize"), 0);
    int64_t direction = value_integer(object_argument(rnn, "dirMode|direction"), -1);
    struct value cell = object_argument(rnn, "cellMode|mode");
    op_add_tensor(draft, "x", &x);
    op_add_type(draft, "dtype", x.type);
    op_add_enum(draft, "mode", cell, 1);
    op_add_number(draft, "hidden", hidden);
    op_add_number(draft, "layers", value_integer(object_argument(rnn, "numLayers"), -1));
    op_add_number(draft, "directions", direction < 0 ? -1 : 1 + (direction == RNN_BIDIRECTIONAL))->is_usual =
        direction == 0;
    if (projection > 0 && projection != hidden)
        op_add_number(draft, "projection", projection);
    op_draft_set_enum_algorithm(draft, object_argument(rnn, "algo"));
    take_workspace(draft, arguments);
}

/* "xDesc" gives "x". */
static void field_name(char *name, size_t size, struct span parameter) {
    bool has_suffix = parameter.length > 4 && strncasecmp(parameter.text + parameter.length - 4, "desc", 4) == 0;
    snprintf(name, size, "%.*s", (int)(parameter.length - (has_suffix ? 4 : 0)), parameter.text);
}

static bool sequence_decode(struct tensor *tensor, const struct object *object) {
    if (!object_setting(object, "cudnnSetSeqData"))
        return false;
    tensor->dims = dims_of(object_argument(object, "dimA"));
    tensor->type = data_type_of_cudnn(value_integer(object_argument(object, "dataType"), -1));
    return true;
}

/* The first few tensors, and the modes that the call or its descriptors have. */
void describe_cudnn_call(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    static const char *const sizes[] = {"batch", "dim", "seqLen", "kernelSize", "nHeads"};
    size_t tensors = 0;
    const struct object *operation = NULL;
    for (int i = 0; i < arguments->signature->parameter_count; i++) {
        const struct parameter *parameter = &arguments->signature->parameters[i];
        if (!parameter_is_descriptor(parameter))
            continue;
        struct span type = parameter_base_type(parameter);
        const struct object *object = objects_named(objects, arguments, i, 0);
        struct tensor tensor;
        char name[OP_NAME_SIZE];
        field_name(name, sizeof name, parameter->name);
        if (!tensor_decode(&tensor, object) && !sequence_decode(&tensor, object) &&
            !span_is(type, "cudnnTensorDescriptor_t")) {
            operation = operation ? operation : object;
        } else if (tensors++ < MAX_GENERIC_TENSORS) {
            op_add_tensor(draft, name, &tensor);
            if (tensors == 1)
                op_add_storage(draft, &tensor);
        }
    }
    struct value mode = argument_named(arguments, "mode|lrnMode");
    if (!value_is_known(mode))
        mode = object_argument(operation, "mode|opTensorOp|reduceTensorOp");
    if (value_is_known(mode))
        op_add_enum(draft, "mode", mode, 2);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t size = argument_integer(arguments, sizes[i], value_integer(object_argument(operation, sizes[i]), -1));
        if (size >= 0)
            op_add_number(draft, sizes[i], size);
    }
    if (value_is_known(object_argument(operation, "dropout"))) {
        char probability[16];
        snprintf(probability, sizeof probability, "%g", value_real(object_argument(operation, "dropout")));
        op_add_word(draft, "probability", probability);
    }
    if (!tensors && argument_find(arguments, "dataType") >= 0)
        op_add_type(draft, "dtype", data_type_of_cudnn(argument_integer(arguments, "dataType", -1)));
    op_draft_set_enum_algorithm(draft, argument_named(arguments, "algo"));
    take_workspace(draft, arguments);
}
