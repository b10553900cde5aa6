"""Past the size cap a shape is right or unknown, whichever threads set and use its descriptors."""

import sqlite3
from contextlib import closing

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
void multiply_1(void) { multiply(1); }
void set_2(void) { set(2); }
void set_six_and_multiply(void) {
    long values[][3] = {{0, 0, 4}, {1, 0, 4}, {2, 8, 8}, {3, 8, 8}, {4, 8, 8}, {6, 64, 8}};
    for (int i = 0; i < 6; i++) OK(cublasLtMatrixLayoutSetAttribute(layout, values[i][0], &values[i][1], values[i][2]));
    multiply(100);
}
void gemm_100(void) {
    for (int i = 0; i < 100; i++) OK(cublasSgemm(blas, 0, 0, 8, 8, 8, &one, memory, 8, memory, 8, &one, memory, 8));
}
void multiply_own(void) { OK(cublasLtMatrixLayoutCreate(&layout, 0, 8, 8, 8)); set_batch(2); multiply(100); }
"""
START = """pthread_t thread; pthread_create(&thread, 0, serve, 0);
    OK(cudaMalloc((void **)&memory, 1 << 24)); OK(cudnnCreate(&dnn)); OK(cublasCreate(&blas));
    OK(cudnnCreateTensorDescriptor(&x)); set(1);
    OK(cudnnCreateFilterDescriptor(&w)); OK(cudnnSetFilter4dDescriptor(w, 0, 0, 4, 4, 3, 3));
    OK(cudnnCreateConvolutionDescriptor(&how)); OK(cudnnSetConvolution2dDescriptor(how, 1, 1, 1, 1, 1, 1, 1, 0));
    OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, 0)); OK(cublasLtMatrixLayoutCreate(&layout, 0, 8, 8, 8));
    OK(cublasSetMathMode(blas, 3)); OK(cublasSetMathMode(blas, 0));"""
FILL = "fill_the_cap();"
END = "; fill_the_cap(); IN_WORKER(fill_the_cap); OK(cudaDeviceSynchronize())"


def build(work, main):
    timed.build(work, main, BEFORE, libraries=["cublas", "cublasLt", "cudnn"])


def ops_of(work, main, env=None):
    build(work, START + main)
    timed.run(work, "cupti", env=env or {"GPUTRACE_MAX_SIZE": "1M"}, kernels="*:100ns")
    return work.json("ops")


def batch_of(op):
    return op["shape"] and ((op["x"] or [None])[0] if "x" in op else op.get("batch", 1))


def by_batch(ops):
    return {batch_of(op): op["calls"] for op in ops if op["calls"]}


def calls_by_batch(work, middle):
    return by_batch(ops_of(work, FILL + middle + END))


@pytest.mark.parametrize(
    "middle",
    [
        "set(2); IN_WORKER(convolve_100); set(3); convolve(7)",
        "set_nd(2); IN_WORKER(convolve_100); set_nd(3); convolve(7)",
        "set_batch(2); IN_WORKER(multiply_100); set_batch(3); multiply(7)",
        "set_batch(2); IN_WORKER(set_six_and_multiply); set_batch(3); multiply(7)",
    ],
    ids=["set again", "another setter", "a first setting", "many attributes"],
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


@pytest.mark.parametrize("calls", [100, 20_000])
def test_a_destruction_by_the_caller_brings_back_no_older_shape(work, calls):
    """The start of the run stays, with the first calls. Dropped calls and work join those that have their hash."""
    main = f"IN_WORKER(set_2); convolve({calls}); {FILL} OK(cudnnDestroyTensorDescriptor(x))"
    [op] = ops_of(work, main + END)
    assert by_batch([op]) in ({None: calls}, {2: calls})
    assert op["timed_calls"] == calls
    assert {len(kernel["launched_by"]) for kernel in work.json("kernels")} == {1}


@pytest.mark.parametrize("shapes", [100, 400])
def test_many_unknown_shapes_lose_no_launch(work, shapes):
    middle = f"for (int n = 0; n < {shapes}; n++) {{ set_batch(2 + n); IN_WORKER(multiply_1); }} set_batch(1);"
    ops_of(work, FILL + middle + FILL + "OK(cudaDeviceSynchronize())")
    [kernel] = work.json("kernels")
    assert sum(each["launches"] for each in kernel["launched_by"]) == kernel["launches"] == shapes


@pytest.mark.parametrize(("last", "calls"), [("set(2); convolve(7)", [107]), ("convolve(7)", [100, 7])])
def test_exported_calls_join_their_operation_however_late_it_is_known(work, last, calls):
    ops_of(work, f"{FILL} set(2); IN_WORKER(convolve_100); set(3); {FILL} {last}; OK(cudaDeviceSynchronize())")
    work.gputrace("export", "-o", "run.sqlite")
    query = """SELECT count(*), ops.calls, min(calls.id) = ops.id FROM calls JOIN ops ON ops.id = op_id
        GROUP BY ops.id ORDER BY ops.id"""
    with closing(sqlite3.connect(work.path / "run.sqlite")) as database:
        assert database.execute(query).fetchall() == [(count, count, True) for count in calls]


def test_a_dropped_math_mode_does_not_read_as_the_default(work):
    main = "OK(cublasSetMathMode(blas, 3)); IN_WORKER(gemm_100); OK(cublasSetMathMode(blas, 0));"
    [op] = ops_of(work, FILL + main + FILL + "OK(cudaDeviceSynchronize())")
    assert op.get("compute_type") in (None, "tf32") and op["calls"] == 100


@pytest.mark.parametrize(
    ("main", "setter", "key", "value"),
    [
        ("cublasSetMathMode(blas, 3); gemm_100()", "cublasSetMathMode", "compute_type", "tf32"),
        ("set_batch(2); multiply(1)", "cublasLtMatrixLayoutSetAttribute", "batch", 2),
        (
            "long n = 64; for (int i = 2; i < 5; i++) cublasLtMatrixLayoutSetAttribute(layout, i, &n, 8); multiply(1)",
            "cublasLtMatrixLayoutSetAttribute",
            "m",
            64,
        ),
        (
            "cudnnSetConvolutionGroupCount(how, 2); cudnnSetFilter4dDescriptor(w, 0, 0, 4, 2, 3, 3); convolve(1)",
            "cudnnSetConvolutionGroupCount",
            "groups",
            2,
        ),
    ],
    ids=["math mode", "batch", "rows", "groups"],
)
def test_an_excluded_setter_does_not_read_as_the_default(work, main, setter, key, value):
    assert [op[key] for op in ops_of(work, main, {"GPUTRACE_EXCLUDE": setter.replace("Set", "Get")})] == [value]
    assert [op.get(key) for op in ops_of(work, main, {"GPUTRACE_EXCLUDE": setter})] in ([None], [value])


def test_an_unknown_math_mode_has_no_peak(work):
    build(work, START + "cublasSetMathMode(blas, 3); gemm_100()")
    timed.run(work, "cupti", env={"GPUTRACE_EXCLUDE": "cublasSetMathMode"}, devices="NVIDIA H200")
    [op] = work.json("ops")
    assert op["tflops"] is not None and op["peak_share"] is None and "compute_type unknown" in op["shape"]


def test_an_unknown_math_mode_is_no_change_of_precision(work):
    main = """cublasHandle_t other; OK(cublasCreate(&other)); OK(cublasSetMathMode(blas, 3));
        for (volatile int step = 0; step < 24; step++, cudaDeviceSynchronize())
            OK(step < 12 ? cublasSgemm(blas, 0, 0, 8, 8, 8, &one, memory, 8, memory, 8, &one, memory, 8)
                         : cublasSgemmEx(other, 0, 0, 8, 8, 8, &one, memory, 0, 8, memory, 0, 8, &one, memory, 0, 8))"""
    build(work, START + main)
    for hidden, words in [("cublasGetMathMode", "where it ran in tf32"), ("cublasSetAtomicsMode", "takes longer")]:
        timed.run(work, "cupti", env={"GPUTRACE_EXCLUDE": hidden}, kernels="*gemmEx*:60ms,*:10ms")
        assert words in next(each["title"] for each in work.json("diagnose") if each["id"] == "slowdown")


def test_a_handle_that_nothing_made_has_no_math_mode(work):
    build(work, "cublasSgemm(0, 0, 0, 8, 8, 8, &one, 0, 8, 0, 8, &one, 0, 8)")
    timed.run(work, "cupti")
    assert [op["compute_type"] for op in work.json("ops")] == ["fp32"]
