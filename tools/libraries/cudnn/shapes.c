/* Tensors and convolutions as fields of an operation, for both of cuDNN's APIs. */
#include "tools/libraries/cudnn/cudnn.h"

void op_add_tensor(struct op_draft *draft, const char *name, const struct tensor *tensor) {
    int64_t bytes = tensor_bytes(tensor), *total = &draft->shape.tensor_bytes;
    bool is_first = true;
    for (size_t i = 0; i < draft->shape.field_count; i++)
        is_first &= draft->storage[i].kind != FIELD_DIMS;
    if (is_first)
        *total = bytes;
    else if (bytes < 0 || *total < 0 || __builtin_add_overflow(*total, bytes, total))
        *total = -1;
    op_add_dims(draft, name, &tensor->dims);
}

void op_add_storage(struct op_draft *draft, const struct tensor *tensor) {
    op_add_type(draft, "dtype", tensor->type);
    op_add_word(draft, "layout", tensor_layout(tensor));
}

static void add_window(struct op_draft *draft, const char *name, const struct dims *dims, int64_t usual) {
    bool is_usual = dims->count;
    for (size_t i = 0; i < dims->count; i++)
        is_usual &= dims->items[i] == usual;
    op_add_dims(draft, name, dims)->is_usual = is_usual;
}

/* The backend API has no group count: a filter has C / groups channels, or every tensor has a dimension of groups. */
static int64_t derive_groups(const struct dims *x, const struct dims *w, bool has_group_dimension) {
    if (x->count < 3 || w->count != x->count)
        return -1;
    if (has_group_dimension)
        return x->items[1];
    return w->items[1] > 0 && x->items[1] % w->items[1] == 0 ? x->items[1] / w->items[1] : -1;
}

void op_add_convolution(struct op_draft *draft, const struct object *x_object, const struct object *w_object,
                        const struct object *y_object, const struct object *descriptor) {
    struct tensor x, w, y;
    struct convolution convolution;
    tensor_decode(&x, x_object);
    tensor_decode(&w, w_object);
    tensor_decode(&y, y_object);
    convolution_decode(&convolution, descriptor);
    bool has_group_dimension = convolution.stride.count && x.dims.count == convolution.stride.count + 3;
    int64_t groups =
        convolution.groups >= 0 ? convolution.groups : derive_groups(&x.dims, &w.dims, has_group_dimension);
    op_add_tensor(draft, "x", &x);
    op_add_storage(draft, &x);
    op_add_tensor(draft, "w", &w);
    op_add_tensor(draft, "y", &y);
    draft->storage[draft->shape.field_count - 1].is_usual = x.dims.count && w.dims.count; /* it follows from them */
    add_window(draft, "stride", &convolution.stride, 1);
    add_window(draft, "padding", &convolution.padding, 0);
    if (memcmp(&convolution.padding, &convolution.post_padding, sizeof convolution.padding) != 0)
        op_add_dims(draft, "post_padding", &convolution.post_padding);
    add_window(draft, "dilation", &convolution.dilation, 1);
    op_add_number(draft, "groups", groups)->is_usual = groups == 1;
    op_add_type(draft, "compute_type", convolution.compute_type)->is_usual = true;
    int64_t outputs = dims_product(&y.dims, 0, y.dims.count);
    int64_t taps = dims_product(&w.dims, 1 + has_group_dimension, w.dims.count);
    draft->shape.flops = outputs < 0 || taps < 0 ? -1 : 2 * (double)outputs * (double)taps;
}
