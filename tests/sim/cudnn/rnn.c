/* The layout of a recurrent network's weights, which frameworks ask for and check. */
#include "cudnn/library.h"

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t descriptor, cudnnRNNAlgo_t algorithm, cudnnRNNMode_t cell,
                                       cudnnRNNBiasMode_t bias, cudnnDirectionMode_t direction,
                                       cudnnRNNInputMode_t input, cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t math, int32_t input_size, int32_t hidden_size,
                                       int32_t projection_size, int32_t layers, cudnnDropoutDescriptor_t dropout,
                                       uint32_t flags) {
    SIM_CALL();
    REQUIRE(descriptor && input_size > 0 && hidden_size > 0 && layers > 0);
    if (projection_size != hidden_size)
        return CUDNN_STATUS_NOT_SUPPORTED;
    const int gates = cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1;
    *(struct rnn *)descriptor =
        (struct rnn){type, gates, direction == CUDNN_BIDIRECTIONAL ? 2 : 1, layers, input_size, hidden_size};
    return CUDNN_STATUS_SUCCESS;
}

static size_t element_size(const struct rnn *rnn) {
    return rnn->type == CUDNN_DATA_DOUBLE ? 8 : rnn->type == CUDNN_DATA_FLOAT ? 4 : 2;
}

/* Each layer and direction has its gates' input matrices, then their recurrent ones. All biases follow all matrices. */
static int matrix_columns(const struct rnn *rnn, int index) {
    if (index % (2 * rnn->gates) >= rnn->gates)
        return rnn->hidden_size;
    return index < 2 * rnn->gates * rnn->directions ? rnn->input_size : rnn->hidden_size * rnn->directions;
}

static int matrix_count(const struct rnn *rnn) {
    return 2 * rnn->gates * rnn->directions * rnn->layers;
}

static size_t matrix_offset(const struct rnn *rnn, int index) {
    size_t columns = 0;
    for (int i = 0; i < index; i++)
        columns += matrix_columns(rnn, i);
    return columns * rnn->hidden_size * element_size(rnn);
}

static size_t bias_offset(const struct rnn *rnn, int index) {
    return matrix_offset(rnn, matrix_count(rnn)) + element_size(rnn) * index * rnn->hidden_size;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, size_t *size) {
    HANDLE_CALL();
    const struct rnn *rnn = (struct rnn *)descriptor;
    REQUIRE(rnn);
    *size = bias_offset(rnn, matrix_count(rnn));
    return CUDNN_STATUS_SUCCESS;
}

static struct tensor matrix(const struct rnn *rnn, int columns) {
    return (struct tensor){{3, {1, rnn->hidden_size, columns}}, {rnn->hidden_size * columns, columns, 1}, rnn->type};
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor, int32_t pseudo_layer,
                                      size_t size, const void *weights, int32_t linear_layer,
                                      cudnnTensorDescriptor_t matrix_descriptor, void **matrix_address,
                                      cudnnTensorDescriptor_t bias_descriptor, void **bias_address) {
    HANDLE_CALL();
    const struct rnn *rnn = (struct rnn *)descriptor;
    REQUIRE(rnn && linear_layer < 2 * rnn->gates);
    const int index = pseudo_layer * 2 * rnn->gates + linear_layer;
    SET_OPTIONAL((struct tensor *)matrix_descriptor, matrix(rnn, matrix_columns(rnn, index)));
    SET_OPTIONAL(matrix_address, (char *)weights + matrix_offset(rnn, index));
    SET_OPTIONAL((struct tensor *)bias_descriptor, matrix(rnn, 1));
    SET_OPTIONAL(bias_address, (char *)weights + bias_offset(rnn, index));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t handle, size_t *size) {
    HANDLE_CALL();
    *size = 4096;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDropoutGetReserveSpaceSize(cudnnTensorDescriptor_t x, size_t *size) {
    SIM_CALL();
    *size = 4096;
    return CUDNN_STATUS_SUCCESS;
}
