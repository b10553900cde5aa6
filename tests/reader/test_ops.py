"""`gputrace ops` for programs in C on the simulator."""

import simulator
import synthetic

START = """#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <nccl.h>
static float one = 1, zero;
static cudnnTensorDescriptor_t tensor(int n, int c, int h, int w) {
    cudnnTensorDescriptor_t d;
    cudnnCreateTensorDescriptor(&d);
    cudnnSetTensor4dDescriptor(d, CUDNN_TENSOR_NHWC, CUDNN_DATA_HALF, n, c, h, w);
    return d;
}
int main() {
    void *p; cudnnHandle_t cudnn; cublasHandle_t cublas;
    cudaMalloc(&p, 64 << 20); cudnnCreate(&cudnn); cublasCreate(&cublas);
"""
CONVOLUTION = """
    cudnnTensorDescriptor_t x = tensor(8, 6, 32, 32), y = tensor(8, 16, 16, 16);
    cudnnFilterDescriptor_t w; cudnnConvolutionDescriptor_t conv;
    cudnnCreateFilterDescriptor(&w); cudnnCreateConvolutionDescriptor(&conv);
    cudnnSetFilter4dDescriptor(w, CUDNN_DATA_HALF, CUDNN_TENSOR_NHWC, 16, 3, 3, 3);
    cudnnSetConvolutionGroupCount(conv, 2);
    cudnnSetConvolution2dDescriptor(conv, 1, 1, 2, 2, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
"""


def trace(work, body):
    libraries = simulator.flags("cudart", "cudnn", "cublas", "cublasLt", "nccl")
    work.compile("app", START + body + "return 0; }", *libraries)
    assert work.run(env=simulator.settings(work)).returncode == 0
    return work.json("ops", "--sort", "first")


def fields(row, names):
    return tuple(row[name] for name in names.split())


def test_a_search_and_the_convolutions_after_it(work):
    forward, data, weights = trace(
        work,
        CONVOLUTION
        + """cudnnConvolutionFwdAlgoPerf_t found[8]; int count; size_t size;
        cudnnFindConvolutionForwardAlgorithmEx(cudnn, x, p, w, p, conv, y, p, 8, &count, found, p, 8 << 20);
        for (int i = 0; i < 5; i++)
            cudnnConvolutionForward(cudnn, &one, x, p, w, p, conv, found[0].algo, p, 8 << 20, &zero, y, p);
        cudnnConvolutionBackwardData(cudnn, &one, w, p, y, p, conv, 1, p, 4 << 20, &zero, x, p);
        cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnn, x, y, conv, w, 3, &size);
        cudnnConvolutionBackwardFilter(cudnn, &one, x, p, y, p, conv, 3, p, size, &zero, w, p);""",
    )
    for row in forward, data, weights:
        assert fields(row, "x w y") == ([8, 6, 32, 32], [16, 3, 3, 3], [8, 16, 16, 16])
        assert fields(row, "stride padding groups dtype layout") == ([2, 2], [1, 1], 2, "fp16", "NHWC")
        assert row["flops"] == 2 * 8 * 16 * 16 * 16 * 27
    spaces = "op calls workspace_required_bytes workspace_offered_bytes"
    assert fields(forward, spaces) == ("conv_fwd", 5, 1 << 20, 8 << 20)
    assert fields(data, spaces) == ("conv_bwd_data", 1, None, 4 << 20)
    assert fields(weights, spaces) == ("conv_bwd_filter", 1, 3 << 20, 3 << 20)
    assert forward["algorithm"] == "CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM"
    candidates = [fields(candidate, "time_ns workspace_bytes used") for candidate in forward["candidates"]]
    assert candidates == [(250_000, 1 << 20, True), (500_000, 0, False), (1_000_000, 2 << 20, False)]
    assert "x 8×6×32×32 fp16 NHWC, w 16×3×3×3, stride 2, padding 1, groups 2" in work.gputrace("ops").stdout
    assert "workspace 1.00 MiB of 8.00 MiB" in " ".join(work.gputrace("ops", env={"COLUMNS": 80}).stdout.split())
    assert "IMPLICIT_PRECOMP_GEMM   250 µs   1.00 MiB  used" in work.gputrace("ops", "--searches").stdout
    assert fields(work.calls("cudnnConvolutionForward")[0]["args"], "alpha beta") == (1, 0)


def test_a_reused_address_has_its_new_shape_and_an_unset_one_has_none(work):
    rows = trace(
        work,
        """for (int n = 1; n <= 2; n++) {
            cudnnTensorDescriptor_t x = tensor(n, 4, 5, 6);
            cudnnSoftmaxForward(cudnn, 0, 1, &one, x, p, &zero, x, p);
            cudnnDestroyTensorDescriptor(x);
        }
        cudnnTensorDescriptor_t unset;
        cudnnCreateTensorDescriptor(&unset);
        cudnnSoftmaxForward(cudnn, 0, 1, &one, unset, p, &zero, unset, p);""",
    )
    assert [fields(row, "op x dtype flops") for row in rows] == [
        ("softmax_fwd", [1, 4, 5, 6], "fp16", None),
        ("softmax_fwd", [2, 4, 5, 6], "fp16", None),
        ("softmax_fwd", None, None, None),
    ]


def test_the_forms_of_gemm(work):
    rows = trace(
        work,
        """double wide = 1;
        cublasSgemm(cublas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 3, 4, &one, p, 4, p, 4, &zero, p, 2);
        cublasDgemm_64(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 1l << 32, 1, 2, &wide, p, 1, p, 1, &wide, p, 1);
        cublasSetMathMode(cublas, CUBLAS_TF32_TENSOR_OP_MATH);
        cublasSgemmBatched(cublas, CUBLAS_OP_N, CUBLAS_OP_T, 5, 6, 7, &one, p, 5, p, 6, &zero, p, 5, 8);
        cublasGemmStridedBatchedEx(cublas, 0, 0, 9, 10, 11, &one, p, CUDA_R_16BF, 9, 99, p, CUDA_R_16BF, 11, 110,
                                   &zero, p, CUDA_R_32F, 9, 90, 12, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);""",
    )
    assert [fields(row, "op m n k batch dtype compute_type layout flops") for row in rows] == [
        ("matmul", 2, 3, 4, 1, "fp32", "fp32", "TN", 48),
        ("matmul", 1 << 32, 1, 2, 1, "fp64", "fp64", "NN", 4 << 32),
        ("matmul", 5, 6, 7, 8, "fp32", "tf32", "NT", 3360),
        ("matmul", 9, 10, 11, 12, "bf16", "fp32", "NN", 23760),
    ]


def test_cublaslt_descriptors_on_the_stack(work):
    chosen, automatic = trace(
        work,
        """cublasLtMatmulDescOpaque_t op; cublasLtMatrixLayoutOpaque_t a, b, c; cublasLtMatmulPreferenceOpaque_t wish;
        cublasLtMatmulHeuristicResult_t found; int count, batch = 3, transposed = CUBLAS_OP_T;
        cublasLtHandle_t lt = (cublasLtHandle_t)cublas;
        cublasLtMatmulDescInit(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        cublasLtMatmulDescSetAttribute(&op, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, 4);
        cublasLtMatrixLayoutInit(&a, CUDA_R_16F, 64, 16, 64);
        cublasLtMatrixLayoutInit(&b, CUDA_R_16F, 64, 32, 64);
        cublasLtMatrixLayoutInit(&c, CUDA_R_16F, 16, 32, 16);
        cublasLtMatrixLayoutSetAttribute(&c, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, 4);
        cublasLtMatmulPreferenceInit(&wish);
        size_t limit = 1 << 20;
        cublasLtMatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &limit, 8);
        cublasLtMatmulAlgoGetHeuristic(lt, &op, &a, &b, &c, &c, &wish, 1, &found, &count);
        cublasLtMatmul(lt, &op, &one, p, &a, p, &b, &zero, p, &c, p, &c, &found.algo, p, limit, 0);
        cublasLtMatmulDescInit(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        cublasLtMatrixLayoutInit(&c, CUDA_R_16F, 64, 32, 64);
        cublasLtMatmul(lt, &op, &one, p, &a, p, &b, &zero, p, &c, p, &c, NULL, NULL, 0, 0);""",
    )
    names = "m n k batch layout workspace_required_bytes workspace_offered_bytes"
    assert fields(chosen, names) == (16, 32, 64, 3, "TN", 1024, 1 << 20)
    assert fields(automatic, names) == (64, 32, 16, 1, "NN", None, 0)
    assert chosen["algorithm"].startswith("algo21") and automatic["algorithm"] == "auto"


def test_collectives_have_a_type_and_bytes(work):
    (row,) = trace(
        work,
        """ncclComm_t comm; ncclUniqueId id;
        ncclGetUniqueId(&id); ncclCommInitRank(&comm, 1, id, 0);
        ncclAllReduce(p, p, 1000, ncclBfloat16, ncclSum, comm, 0);""",
    )
    assert fields(row, "op dtype bytes reduction ranks") == ("all_reduce", "bf16", 2000, "sum", 1)


def test_device_time_comes_from_activities_of_nested_calls(work):
    process = synthetic.Trace()
    lane = process.lane()
    for n in 7, 9:
        lane.begin("cublasSscal_v2", 1, n, 0, b"", 0, 1)
        lane.call("cuCtxSynchronize")
        lane.end()
    lane.call("cuCtxSynchronize")
    for serial, nanoseconds in (2, 400), (3, 600), (4, 9000):
        lane.event(synthetic.ACTIVITY, synthetic.payload(1, 0, 1, serial, 1, 0, 0, nanoseconds, *[0] * 8))
    process.write(work.traces)
    rows = [fields(row, "n device_ns timed_calls source") for row in work.json("ops")]
    assert rows == [(9, 1000, 1, "cupti"), (7, None, 0, "none")]
