/* Legacy convolutions and their algorithm searches. */
#include "cudnn/library.h"

/* Fastest first. These algorithms exist in all three directions. */
static const struct {
    int algorithm;
    float milliseconds;
} candidates[] = {{1, 0.25F}, {0, 0.5F}, {2, 1.0F}};

size_t algorithm_workspace(int64_t index) {
    return index * sim_setting("GPUSIM_WORKSPACE", 1 << 20);
}

static char *append_shape(char *end, char name, const struct shape *shape) {
    *end++ = '_';
    *end++ = name;
    *end = '\0';
    for (int i = 0; i < MIN(shape->rank, CUDNN_DIM_MAX); i++)
        end += sprintf(end, i ? "x%u" : "%u", (unsigned)shape->dimensions[i]);
    return end;
}

void convolution_label(char label[LABEL_SIZE], enum direction direction, const struct shape *x, const struct shape *w) {
    static const char *const names[] = {"conv_fwd", "conv_bwd_data", "conv_bwd_filter"};
    append_shape(append_shape(stpcpy(label, names[direction]), 'x', x), 'w', w);
}

static cudnnStatus_t convolve(cudnnHandle_t handle, enum direction direction, const void *x, const void *w,
                              const void *y, int algorithm, size_t workspace_size) {
    REQUIRE(x && w && y && ((const struct shape *)x)->rank && workspace_size >= algorithm_workspace(algorithm));
    char label[LABEL_SIZE];
    convolution_label(label, direction, x, w);
    if (algorithm == sim_setting("GPUSIM_MARKED_ALGORITHM", -1))
        snprintf(label, sizeof label, "marked_algorithm");
    return launch_labelled(handle, label);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x,
                                      const void *x_data, cudnnFilterDescriptor_t w, const void *w_data,
                                      cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm,
                                      void *workspace, size_t workspace_size, const void *beta,
                                      cudnnTensorDescriptor_t y, void *y_data) {
    HANDLE_CALL();
    return convolve(handle, FORWARD, x, w, y, algorithm, workspace_size);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, cudnnFilterDescriptor_t w,
                                           const void *w_data, cudnnTensorDescriptor_t y, const void *y_data,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t workspace_size, const void *beta, cudnnTensorDescriptor_t x,
                                           void *x_data) {
    HANDLE_CALL();
    return convolve(handle, BACKWARD_DATA, x, w, y, algorithm, workspace_size);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t x,
                                             const void *x_data, cudnnTensorDescriptor_t y, const void *y_data,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace,
                                             size_t workspace_size, const void *beta, cudnnFilterDescriptor_t w,
                                             void *w_data) {
    HANDLE_CALL();
    return convolve(handle, BACKWARD_FILTER, x, w, y, algorithm, workspace_size);
}

/* The results of all three directions have one layout. Only a measured search knows times. */
static cudnnStatus_t search(bool measured, size_t workspace_limit, int requested, int *returned, void *output) {
    cudnnConvolutionFwdAlgoPerf_t *results = output;
    REQUIRE(requested > 0 && returned && results);
    *returned = 0;
    for (int fitting = 1; fitting >= 0; fitting--)
        for (size_t i = 0; i < COUNT_OF(candidates) && *returned < requested; i++) {
            const size_t workspace = algorithm_workspace(candidates[i].algorithm);
            if ((workspace <= workspace_limit) == fitting)
                results[(*returned)++] = (cudnnConvolutionFwdAlgoPerf_t){
                    .algo = candidates[i].algorithm,
                    .status = fitting ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_ALLOC_FAILED,
                    .time = measured && fitting ? candidates[i].milliseconds : -1,
                    .memory = workspace,
                    .determinism = CUDNN_DETERMINISTIC,
                };
        }
    return CUDNN_STATUS_SUCCESS;
}

/* A and B are the types of a direction's two inputs, and C that of its output. */
#define QUERIES(Direction, Algorithm, A, B, C)                                                                       \
    cudnnStatus_t cudnnGetConvolution##Direction##AlgorithmMaxCount(cudnnHandle_t handle, int *count) {              \
        HANDLE_CALL();                                                                                               \
        *count = COUNT_OF(candidates);                                                                               \
        return CUDNN_STATUS_SUCCESS;                                                                                 \
    }                                                                                                                \
    cudnnStatus_t cudnnGetConvolution##Direction##WorkspaceSize(cudnnHandle_t handle, A a, B b,                      \
                                                                cudnnConvolutionDescriptor_t convolution, C c,       \
                                                                Algorithm##_t algorithm, size_t *size) {             \
        HANDLE_CALL();                                                                                               \
        REQUIRE(a &&b &&convolution &&c);                                                                            \
        *size = algorithm_workspace(algorithm);                                                                      \
        return CUDNN_STATUS_SUCCESS;                                                                                 \
    }                                                                                                                \
    cudnnStatus_t cudnnGetConvolution##Direction##Algorithm_v7(                                                      \
        cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t convolution, C c, int requested, int *returned, \
        Algorithm##Perf_t *results) {                                                                                \
        HANDLE_CALL();                                                                                               \
        return search(false, SIZE_MAX, requested, returned, results);                                                \
    }                                                                                                                \
    cudnnStatus_t cudnnFindConvolution##Direction##Algorithm(                                                        \
        cudnnHandle_t handle, A a, B b, cudnnConvolutionDescriptor_t convolution, C c, int requested, int *returned, \
        Algorithm##Perf_t *results) {                                                                                \
        HANDLE_CALL();                                                                                               \
        TRY(launch_labelled(handle, "algorithm_search"));                                                            \
        return search(true, SIZE_MAX, requested, returned, results);                                                 \
    }                                                                                                                \
    cudnnStatus_t cudnnFindConvolution##Direction##AlgorithmEx(                                                      \
        cudnnHandle_t handle, A a, const void *a_data, B b, const void *b_data,                                      \
        cudnnConvolutionDescriptor_t convolution, C c, void *c_data, int requested, int *returned,                   \
        Algorithm##Perf_t *results, void *workspace, size_t workspace_size) {                                        \
        HANDLE_CALL();                                                                                               \
        TRY(launch_labelled(handle, "algorithm_search"));                                                            \
        return search(true, workspace_size, requested, returned, results);                                           \
    }

QUERIES(Forward, cudnnConvolutionFwdAlgo, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)
QUERIES(BackwardData, cudnnConvolutionBwdDataAlgo, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t,
        cudnnTensorDescriptor_t)
QUERIES(BackwardFilter, cudnnConvolutionBwdFilterAlgo, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
        cudnnFilterDescriptor_t)
