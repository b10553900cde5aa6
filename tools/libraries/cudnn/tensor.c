#include "tools/libraries/cudnn/tensor.h"

#include "tools/libraries/cudnn/cudnn_numbers.h"

enum {
    FORMAT_NCHW = 0,
    FORMAT_NHWC = 1,
    NORM_PER_ACTIVATION = 0,
    CUDNN_FLOAT = 0,
    CUDNN_DOUBLE = 1,
};

/* Either an array, or the scalars that a space separates in `names`. */
static struct dims dims_of_arguments(const struct arguments *arguments, const char *array, const char *names) {
    struct dims dims = dims_of(argument_named(arguments, array));
    if (dims.count)
        return dims;
    for (struct span rest = span_of(names); rest.length;) {
        char name[16] = "";
        struct span word = span_cut(&rest, ' ');
        memcpy(name, word.text, word.length);
        struct value value = argument_named(arguments, name);
        if (!value_is_known(value))
            return (struct dims){0};
        dims.items[dims.count++] = value_integer(value, 0);
    }
    return dims;
}

static struct dims packed_strides(const struct dims *dims, int64_t format) {
    struct dims strides = {.count = dims->count};
    bool channels_last = format == FORMAT_NHWC && dims->count > 2;
    int64_t step = 1;
    if (channels_last) {
        strides.items[1] = 1;
        step = dims->items[1];
    }
    for (size_t i = dims->count; i-- > 0;) {
        if (channels_last && i == 1)
            continue;
        if (step < 0)
            return (struct dims){0};
        strides.items[i] = step;
        step = checked_product(step, dims->items[i]);
    }
    return format == FORMAT_NCHW || format == FORMAT_NHWC ? strides : (struct dims){0};
}

/* The parameters of a normalisation: one for each channel or each activation, and at least single precision. */
static void decode_derived(struct tensor *tensor, const struct record *record, const struct arguments *arguments) {
    if (!tensor_decode(tensor, record_child(record, argument_find(arguments, "xDesc"), 0)))
        return;
    bool per_activation = argument_integer(arguments, "mode", -1) == NORM_PER_ACTIVATION;
    for (size_t i = 0; i < tensor->dims.count; i++)
        if (i == 0 || (i > 1 && !per_activation))
            tensor->dims.items[i] = 1;
    tensor->strides = per_activation ? (struct dims){0} : packed_strides(&tensor->dims, FORMAT_NCHW);
    tensor->format = (struct value){0};
    if (value_is_known(tensor->data_type) && value_integer(tensor->data_type, 0) != CUDNN_DOUBLE) {
        tensor->data_type.bytes = NULL;
        tensor->data_type.bits = CUDNN_FLOAT;
    }
}

static void decode_legacy(struct tensor *tensor, const struct record *record) {
    struct span name = record->call.function->signature->name;
    struct arguments arguments;
    arguments_decode(&arguments, &record->call);
    if (span_starts(name, "cudnnDerive")) {
        decode_derived(tensor, record, &arguments);
    } else if (span_starts(name, "cudnnSetTensor") || span_starts(name, "cudnnSetFilter")) {
        tensor->dims = dims_of_arguments(&arguments, "dimA|filterDimA", "n|k c h w");
        tensor->data_type = argument_named(&arguments, "dataType");
        tensor->format = argument_named(&arguments, "format");
        tensor->strides = value_is_known(tensor->format)
                              ? packed_strides(&tensor->dims, value_integer(tensor->format, -1))
                              : dims_of_arguments(&arguments, "strideA", "nStride cStride hStride wStride");
    }
}

bool tensor_decode(struct tensor *tensor, const struct object *object) {
    *tensor = (struct tensor){0};
    if (!object || !object->settings.count)
        return false;
    const struct record *last = object->settings.items[object->settings.count - 1];
    if (span_starts(last->call.function->signature->name, "cudnnBackend")) {
        tensor->dims = dims_of(object_attribute(object, ATTR_TENSOR_DIMENSIONS));
        tensor->strides = dims_of(object_attribute(object, ATTR_TENSOR_STRIDES));
        tensor->data_type = value_element(object_attribute(object, ATTR_TENSOR_DATA_TYPE), 0);
    } else {
        decode_legacy(tensor, last);
    }
    tensor->type = data_type_of_cudnn(value_integer(tensor->data_type, -1));
    if (!tensor->dims.count)
        *tensor = (struct tensor){0};
    return tensor->dims.count;
}

bool convolution_decode(struct convolution *convolution, const struct object *object) {
    *convolution = (struct convolution){.groups = -1};
    const struct record *flat = object_setting(object, "cudnnSetConvolution2d");
    const struct record *any = object_setting(object, "cudnnSetConvolutionNd");
    const struct record *record = !any || (flat && flat->call.start_ns > any->call.start_ns) ? flat : any;
    if (record) {
        struct arguments arguments;
        arguments_decode(&arguments, &record->call);
        convolution->stride = dims_of_arguments(&arguments, "filterStrideA", "u v");
        convolution->padding = convolution->post_padding = dims_of_arguments(&arguments, "padA", "pad_h pad_w");
        convolution->dilation = dims_of_arguments(&arguments, "dilationA", "dilation_h dilation_w");
        convolution->compute_type = data_type_of_cudnn(argument_integer(&arguments, "computeType", -1));
        convolution->groups = value_integer(object_argument(object, "groupCount"), object->has_defaults ? 1 : -1);
    } else if (object_setting(object, "cudnnBackend")) {
        convolution->stride = dims_of(object_attribute(object, ATTR_CONVOLUTION_FILTER_STRIDES));
        convolution->padding = dims_of(object_attribute(object, ATTR_CONVOLUTION_PRE_PADDINGS));
        convolution->post_padding = dims_of(object_attribute(object, ATTR_CONVOLUTION_POST_PADDINGS));
        convolution->dilation = dims_of(object_attribute(object, ATTR_CONVOLUTION_DILATIONS));
        convolution->compute_type =
            data_type_of_cudnn(value_integer(object_attribute(object, ATTR_CONVOLUTION_COMP_TYPE), -1));
    }
    return convolution->stride.count;
}

/* The stride of a dimension of 1 is never used, so it is compared only when `exactly`. */
static bool is_packed(const struct tensor *tensor, int64_t format, bool exactly) {
    struct dims packed = packed_strides(&tensor->dims, format);
    for (size_t i = 0; i < packed.count; i++)
        if ((exactly || tensor->dims.items[i] != 1) && packed.items[i] != tensor->strides.items[i])
            return false;
    return packed.count;
}

const char *tensor_layout(const struct tensor *tensor) {
    static const char *const names[][2] = {{"NCW", "NWC"}, {"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}};
    size_t rank = tensor->dims.count;
    int64_t format = value_integer(tensor->format, -1);
    if (!rank || tensor->strides.count != rank)
        return rank && format > FORMAT_NHWC ? "vectorised" : NULL;
    if (rank < 3 || rank > 5)
        return is_packed(tensor, FORMAT_NCHW, false) ? "packed" : "strided";
    if (format == FORMAT_NCHW || format == FORMAT_NHWC)
        return names[rank - 3][format];
    for (int attempt = 0; attempt < 4; attempt++)
        if (is_packed(tensor, attempt % 2, attempt < 2))
            return names[rank - 3][attempt % 2];
    return "strided";
}

int64_t tensor_bytes(const struct tensor *tensor) {
    int64_t elements = dims_product(&tensor->dims, 0, tensor->dims.count);
    if (elements > 0 && tensor->strides.count == tensor->dims.count) {
        elements = 1;
        for (size_t i = 0; i < tensor->dims.count; i++) {
            int64_t reach = checked_product(tensor->dims.items[i] - 1, tensor->strides.items[i]);
            if (reach < 0 || __builtin_add_overflow(elements, reach, &elements))
                return -1;
        }
    }
    int64_t bits = tensor->type ? checked_product(elements, tensor->type->bits) : -1;
    return bits < 0 ? -1 : bits / 8 + (bits % 8 != 0);
}
