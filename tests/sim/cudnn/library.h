/* What the parts of the stand-in cuDNN share. */
#pragma once

#include "client/client.h"

#include <cudnn.h>

enum {
    LABEL_SIZE = 400
};

struct shape {
    int rank;
    int dimensions[CUDNN_DIM_MAX];
};

/* Every legacy descriptor is one of these. */
union descriptor {
    struct tensor {
        struct shape shape;
        int strides[CUDNN_DIM_MAX];
        cudnnDataType_t type;
    } tensor;
    struct convolution {
        int padding[CUDNN_DIM_MAX], stride[CUDNN_DIM_MAX], dilation[CUDNN_DIM_MAX];
    } convolution;
    struct rnn {
        cudnnDataType_t type;
        int gates, directions, layers, input_size, hidden_size;
    } rnn;
};

enum direction {
    FORWARD,
    BACKWARD_DATA,
    BACKWARD_FILTER
};

/* Names a convolution's kernel after its shapes, so that a glob can single it out. */
void convolution_label(char label[LABEL_SIZE], enum direction direction, const struct shape *x, const struct shape *w);
/* The workspace of a legacy algorithm or of an engine. */
size_t algorithm_workspace(int64_t index);
cudnnStatus_t launch_labelled(cudnnHandle_t handle, const char *label);

#define REQUIRE(condition)                 \
    do {                                   \
        if (!(condition))                  \
            return CUDNN_STATUS_BAD_PARAM; \
    } while (0)

#define HANDLE_CALL() \
    SIM_CALL();       \
    REQUIRE(client_handle_is_valid((struct client_handle *)handle))
