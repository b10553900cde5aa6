"""Past the size cap a shape is right or unknown, whichever threads set and use its descriptors."""

import pytest
import timed

BEFORE = r"""
#include <cublasLt.h>
#include <cudnn.h>
#include <semaphore.h>
cudnnHandle_t dnn; cudnnTensorDescriptor_t x; cudnnFilterDescriptor_t w; cudnnConvolutionDescriptor_t how;
cublasHandle_t blas; cublasLtMatmulDesc_t product; cublasLtMatrixLayout_t layout;
float *memory, one = 1; sem_t go, done; void (*job)(void);

void set(int n) { OK(cudnnSetTensor4dDescriptor(x, 0, 0, n, 4, 8, 8)); }
void set_nd(int n) { OK(cudnnSetTensorNdDescriptor(x, 0, 4, (int[]){n, 4, 8, 8}, (int[]){256, 64, 8, 1})); }
void set_batch(int n) { OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &n, 4)); }
void convolve(int times) {
    while (times--) OK(cudnnConvolutionForward(dnn, &one, x, memory, w, memory, how, 0, 0, 0, &one, x, memory));
}
void multiply(int times) {
    while (times--)
        OK(cublasLtMatmul((void *)blas, product, &one, memory, layout, memory, layout, &one, memory, layout, memory,
                          layout, 0, 0, 0, 0));
}
void fill_the_cap(void) { for (int i = 0; i < 600000; i++) OK(cudaSetDevice(0)); }
void *serve(void *unused) { for (;; sem_post(&done)) { sem_wait(&go); job(); } }
void *serve_once(void *n) { set((long)n); convolve(1); for (int i = 0; i < 400; i++) cudaSetDevice(0); return 0; }
#define IN_WORKER(function) job = function, sem_post(&go), sem_wait(&done)
void convolve_100(void) { convolve(100); }
void multiply_100(void) { multiply(100); }
void multiply_own(void) { OK(cublasLtMatrixLayoutCreate(&layout, 0, 8, 8, 8)); set_batch(2); multiply(100); }
"""
START = """pthread_t thread; pthread_create(&thread, 0, serve, 0);
    OK(cudaMalloc((void **)&memory, 1 << 24)); OK(cudnnCreate(&dnn)); OK(cublasCreate(&blas));
    OK(cudnnCreateTensorDescriptor(&x)); set(1);
    OK(cudnnCreateFilterDescriptor(&w)); OK(cudnnSetFilter4dDescriptor(w, 0, 0, 4, 4, 3, 3));
    OK(cudnnCreateConvolutionDescriptor(&how)); OK(cudnnSetConvolution2dDescriptor(how, 1, 1, 1, 1, 1, 1, 1, 0));
    OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, 0)); OK(cublasLtMatrixLayoutCreate(&layout, 0, 8, 8, 8));
    OK(cublasSetMathMode(blas, 3)); OK(cublasSetMathMode(blas, 0)); fill_the_cap();"""
END = "; fill_the_cap(); IN_WORKER(fill_the_cap); OK(cudaDeviceSynchronize())"


def calls_by_batch(work, middle):
    timed.build(work, START + middle + END, BEFORE, libraries=["cublas", "cublasLt", "cudnn"])
    timed.run(work, "cupti", env={"GPUTRACE_MAX_SIZE": "1M"}, kernels="*:100ns")
    ops = work.json("ops")
    return {op["shape"] and op.get("batch", (op.get("x") or [1])[0]): op["calls"] for op in ops if op["calls"]}


@pytest.mark.parametrize(
    "middle",
    [
        "set(2); IN_WORKER(convolve_100); set(3); convolve(7)",
        "set_nd(2); IN_WORKER(convolve_100); set_nd(3); convolve(7)",
        "set_batch(2); IN_WORKER(multiply_100); set_batch(3); multiply(7)",
    ],
    ids=["set again", "another setter", "a first setting"],
)
def test_a_dropped_setting_of_another_thread_gives_no_older_shape(work, middle):
    assert calls_by_batch(work, middle) in ({None: 100, 3: 7}, {2: 100, 3: 7})


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("convolve(5); set(2); IN_WORKER(convolve_100)", {1: 5, 2: 100}),
        ("IN_WORKER(multiply_own)", {2: 100}),
        (
            """for (long i = 0; i < 1500; i++) {
                pthread_create(&thread, 0, serve_once, (void *)(1 + i / 500)); pthread_join(thread, 0); }""",
            {1: 500, 2: 500, 3: 500},
        ),
    ],
    ids=["settled", "a shared handle", "short threads"],
)
def test_sharing_alone_loses_no_shape(work, middle, expected):
    assert calls_by_batch(work, middle) == expected
