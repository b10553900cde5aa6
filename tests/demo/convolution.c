/* Prepares the backward pass of a convolution. With --crash it does so with a handle that it never created. */
#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct layer {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
};

static void check(cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS) {
        fprintf(stderr, "cuDNN failed: %s\n", cudnnGetErrorString(status));
        exit(1);
    }
}

static void describe(struct layer *layer) {
    int n, c, h, w;
    check(cudnnCreateTensorDescriptor(&layer->input));
    check(cudnnSetTensor4dDescriptor(layer->input, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 8, 3, 224, 224));
    check(cudnnCreateFilterDescriptor(&layer->filter));
    check(cudnnSetFilter4dDescriptor(layer->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 64, 3, 7, 7));
    check(cudnnCreateConvolutionDescriptor(&layer->convolution));
    check(cudnnSetConvolution2dDescriptor(layer->convolution, 3, 3, 2, 2, 1, 1, CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT));
    check(cudnnGetConvolution2dForwardOutputDim(layer->convolution, layer->input, layer->filter, &n, &c, &h, &w));
    check(cudnnCreateTensorDescriptor(&layer->output));
    check(cudnnSetTensor4dDescriptor(layer->output, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n, c, h, w));
    printf("The layer's output is %d x %d x %d x %d.\n", n, c, h, w);
    fflush(stdout);
}

static void plan_backward(const struct layer *layer) {
    size_t bytes;
    check(cudnnGetConvolutionBackwardFilterWorkspaceSize(layer->handle, layer->input, layer->output, layer->convolution,
                                                         layer->filter, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, &bytes));
    printf("The backward pass needs %zu bytes of workspace.\n", bytes);
}

int main(int count, char **words) {
    struct layer layer;
    memset(&layer, 0xfe, sizeof layer); /* what an allocator's debug mode leaves in fresh memory */
    describe(&layer);
    if (count > 1 && strcmp(words[1], "--crash") == 0)
        plan_backward(&layer);
    return 0;
}
