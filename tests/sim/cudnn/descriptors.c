/* The legacy descriptors whose contents matter to the simulation. */
#include "cudnn/library.h"

int descriptor_create(union descriptor **descriptor) {
    *descriptor = sim_allocate(sizeof **descriptor);
    return CUDNN_STATUS_SUCCESS;
}

int descriptor_destroy(union descriptor *descriptor) {
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

/* No strides means packed, in the order that `format` gives. */
static cudnnStatus_t set_tensor(void *descriptor, cudnnDataType_t type, cudnnTensorFormat_t format, int rank,
                                const int *dimensions, const int *strides) {
    REQUIRE(descriptor && dimensions && rank > 0 && rank <= CUDNN_DIM_MAX);
    struct tensor tensor = {.shape.rank = rank, .type = type};
    const bool channels_last = format == CUDNN_TENSOR_NHWC && rank > 1;
    unsigned packed = channels_last ? dimensions[1] : 1;
    for (int i = rank - 1; i >= 0; i--) {
        REQUIRE(dimensions[i] > 0);
        const bool innermost = channels_last && i == 1;
        tensor.shape.dimensions[i] = dimensions[i];
        tensor.strides[i] = strides ? strides[i] : innermost ? 1 : (int)packed;
        packed *= innermost ? 1 : dimensions[i];
    }
    *(struct tensor *)descriptor = tensor;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    SIM_CALL();
    return set_tensor(tensor, type, format, 4, (int[]){n, c, h, w}, NULL);
}

cudnnStatus_t cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int n, int c, int h,
                                           int w, int n_stride, int c_stride, int h_stride, int w_stride) {
    SIM_CALL();
    return set_tensor(tensor, type, CUDNN_TENSOR_NCHW, 4, (int[]){n, c, h, w},
                      (int[]){n_stride, c_stride, h_stride, w_stride});
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int dimensions[], const int strides[]) {
    SIM_CALL();
    return set_tensor(tensor, type, CUDNN_TENSOR_NCHW, rank, dimensions, strides);
}

cudnnStatus_t cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                           cudnnDataType_t type, int rank, const int dimensions[]) {
    SIM_CALL();
    return set_tensor(tensor, type, format, rank, dimensions, NULL);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    SIM_CALL();
    return set_tensor(filter, type, format, 4, (int[]){k, c, h, w}, NULL);
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int dimensions[]) {
    SIM_CALL();
    return set_tensor(filter, type, format, rank, dimensions, NULL);
}

cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t descriptor, int requested, cudnnDataType_t *type,
                                         int *rank, int dimensions[], int strides[]) {
    SIM_CALL();
    const struct tensor *tensor = (struct tensor *)descriptor;
    REQUIRE(tensor);
    *type = tensor->type;
    *rank = tensor->shape.rank;
    for (int i = 0; i < MIN(requested, *rank); i++) {
        dimensions[i] = tensor->shape.dimensions[i];
        strides[i] = tensor->strides[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_convolution(void *descriptor, int rank, const int *padding, const int *stride,
                                     const int *dilation) {
    struct convolution *convolution = descriptor;
    REQUIRE(convolution && rank > 0 && rank <= CUDNN_DIM_MAX - 2);
    for (int i = 0; i < rank; i++) {
        REQUIRE(padding[i] >= 0 && stride[i] > 0 && dilation[i] > 0);
        convolution->padding[i] = padding[i];
        convolution->stride[i] = stride[i];
        convolution->dilation[i] = dilation[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w,
                                              int stride_h, int stride_w, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
    SIM_CALL();
    return set_convolution(convolution, 2, (int[]){pad_h, pad_w}, (int[]){stride_h, stride_w},
                           (int[]){dilation_h, dilation_w});
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int rank, const int padding[],
                                              const int stride[], const int dilation[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
    SIM_CALL();
    return set_convolution(convolution, rank, padding, stride, dilation);
}

static cudnnStatus_t output_shape(const struct convolution *convolution, const struct shape *x, const struct shape *w,
                                  int rank, int *y) {
    REQUIRE(convolution && x && w && rank > 2 && x->rank == rank && w->rank == rank);
    y[0] = x->dimensions[0];
    y[1] = w->dimensions[0];
    for (int i = 2; i < rank; i++) {
        REQUIRE(convolution->stride[i - 2] > 0);
        const int window = (w->dimensions[i] - 1) * convolution->dilation[i - 2] + 1;
        y[i] = 1 + (x->dimensions[i] + 2 * convolution->padding[i - 2] - window) / convolution->stride[i - 2];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionNdForwardOutputDim(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
                                                    cudnnFilterDescriptor_t w, int rank, int y[]) {
    SIM_CALL();
    return output_shape((void *)convolution, (void *)x, (void *)w, rank, y);
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
                                                    cudnnFilterDescriptor_t filter, int *n, int *c, int *h, int *w) {
    SIM_CALL();
    int y[4];
    TRY(output_shape((void *)convolution, (void *)x, (void *)filter, 4, y));
    *n = y[0];
    *c = y[1];
    *h = y[2];
    *w = y[3];
    return CUDNN_STATUS_SUCCESS;
}
