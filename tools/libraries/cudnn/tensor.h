/* The shape of a cuDNN tensor, filter or convolution, whichever API and setter described it. */
#pragma once

#include "tools/libraries/data_type.h"
#include "tools/libraries/dims.h"
#include "tools/state/attribute.h"

struct tensor {
    struct dims dims;    /* in logical order, such as N, C, H, W, whatever the layout */
    struct dims strides; /* in elements; unknown for vectorised formats */
    struct value data_type;
    const struct data_type *type; /* NULL when unknown */
    struct value format;          /* of a legacy descriptor that was set with one */
};

struct convolution {
    struct dims stride, padding, post_padding, dilation;
    int64_t groups; /* -1 when the descriptor does not say, as in the backend API */
    const struct data_type *compute_type;
};

/* These fail, leaving everything unknown, for NULL and for an object that was not set as one of their kind. */
bool tensor_decode(struct tensor *tensor, const struct object *object);
bool convolution_decode(struct convolution *convolution, const struct object *object);

/* "NCHW", "NHWC", "NCDHW" and so on for packed tensors, "strided" for others, or NULL when unknown. */
const char *tensor_layout(const struct tensor *tensor);

/* From the first element to the end of the last. -1 when unknown. */
int64_t tensor_bytes(const struct tensor *tensor);
