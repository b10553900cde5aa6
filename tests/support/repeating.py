"""A job that repeats one step, with descriptors, copies, allocations and failures, on the simulator."""

import jobs
import simulator
from harness import Workspace

WHOLE, SHORT = {"GPUTRACE_RECORD": "work"}, {"GPUTRACE_FULL_CALLS": 0}
CAPPED = {"GPUTRACE_MAX_SIZE": "1M"}
STEPS = 6000

JOB = r"""
#include <cudnn.h>
#include <cublasLt.h>
static float one = 1, zero;
static char *device, *pinned, pageable[8192];
static cudnnHandle_t dnn;
static cublasLtHandle_t lt;
static cudaStream_t side;

static void activate(int channels, int at) {
    cudnnTensorDescriptor_t x;
    cudnnCreateTensorDescriptor(&x);
    cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, channels, 8, 8);
    cudnnSoftmaxForward(dnn, 0, 0, &one, x, device + 256 * at, &zero, x, device + (1 << 19));
    cudnnDestroyTensorDescriptor(x);
}

static void multiply_lt(int n) {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layout;
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &(int){CUBLASLT_EPILOGUE_BIAS}, 4);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &device, sizeof device);
    cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, n, n, n);
    cublasLtMatmul(lt, operation, &one, device, layout, device, layout, &zero, device, layout,
                   device, layout, 0, 0, 0, side);
    cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(operation);
}

static void step(int i) {
    static void *held[5];
    cudaMemcpyAsync(device, pageable, 4096, cudaMemcpyDefault, 0);
    cudaMemcpyAsync(pinned, device, 512, cudaMemcpyDefault, side);
    activate(3 + i % 2, i % 1000);
    multiply(16);
    multiply_lt(32);
    launch(side);
    if (i % 700 == 350)
        cudaFree(held[i / 700 % 5]), cudaMalloc(&held[i / 700 % 5], 4096 * (1 + i / 700));
    if (i % 500 == 499)
        cudaMemsetAsync(0, 0, 64, 0), cudaGetLastError();
    cudaDeviceSynchronize();
}

static void start(void) {
    cudaMalloc((void **)&device, 1 << 20), cudaMallocHost((void **)&pinned, 4096), cudaStreamCreate(&side);
    cudnnCreate(&dnn), cudnnSetStream(dnn, side), cublasLtCreate(&lt);
}
"""


def build(work, body):
    jobs.build(work, body, JOB, ["-Wl,--no-as-needed", *simulator.flags("cudnn", "cublasLt")])


def record(folder, env, body=f"start(); for (int i = 0; i < {STEPS}; i++) step(i);", status=0):
    folder.mkdir(exist_ok=True)
    work = Workspace(folder)
    build(work, body)
    assert work.run(env=env | simulator.settings(work, kernels="*:4us")).returncode == status
    return work
