"""`gputrace repro` on the simulated stack."""

import os
import random
import re

import pytest
import reproducing
import simulator
import synthetic

START = """#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
static char *pool;
static void *take(size_t offset) {
    if (!pool) cudaMalloc((void **)&pool, 64 << 20);
    return pool + offset;
}
static cudnnTensorDescriptor_t tensor(int n, int c, int h, int w) {
    cudnnTensorDescriptor_t made;
    cudnnCreateTensorDescriptor(&made);
    cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NCHW, CUDNN_DATA_DOUBLE, n, c, h, w);
    return made;
}
static cudnnBackendDescriptor_t backend(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made;
    cudnnBackendCreateDescriptor(type, &made);
    return made;
}
#define SET(on, name, type, count, ...) \\
    cudnnBackendSetAttribute(on, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, __VA_ARGS__)
static cudnnBackendDescriptor_t node(int64_t id) {
    cudnnBackendDescriptor_t made = backend(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET(made, TENSOR_DATA_TYPE, DATA_TYPE, 1, &(int){CUDNN_DATA_HALF});
    SET(made, TENSOR_DIMENSIONS, INT64, 3, (int64_t[]){2, 8, 8});
    SET(made, TENSOR_STRIDES, INT64, 3, (int64_t[]){128, 16, 1});
    SET(made, TENSOR_UNIQUE_ID, INT64, 1, &id);
    cudnnBackendFinalize(made);
    return made;
}
"""
CONVOLUTION = """
    cudnnHandle_t handle;
    cudaStream_t stream;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnCreate(&handle), cudaStreamCreate(&stream), cudnnSetStream(handle, stream);
    cudnnTensorDescriptor_t x = tensor(1, 1, 1, 1), y = tensor(2, 8, 6, 6), unrelated = tensor(7, 7, 7, 7);
    cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NHWC, CUDNN_DATA_DOUBLE, 2, 4, 8, 8);
    cudnnCreateFilterDescriptor(&filter), cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_DOUBLE, 0, 8, 2, 3, 3);
    cudnnCreateConvolutionDescriptor(&convolution);
    cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_DOUBLE);
    cudnnSetConvolutionGroupCount(convolution, 2);
    cudnnConvolutionForward(handle, &(double){0.1}, x, take(8), filter, take(1 << 20), convolution, 1, take(2 << 20),
                            1 << 20, &(double){-2}, y, take((4 << 20) + 64));
"""
GRAPH = """
    cudnnHandle_t handle;
    cudnnCreate(&handle);
    void *a = node(1), *b = node(2), *c = node(3), *product = backend(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    SET(product, MATMUL_COMP_TYPE, DATA_TYPE, 1, &(int){CUDNN_DATA_FLOAT}), cudnnBackendFinalize(product);
    void *operation = backend(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    SET(operation, OPERATION_MATMUL_ADESC, BACKEND_DESCRIPTOR, 1, &a);
    SET(operation, OPERATION_MATMUL_BDESC, BACKEND_DESCRIPTOR, 1, &b);
    SET(operation, OPERATION_MATMUL_CDESC, BACKEND_DESCRIPTOR, 1, &c);
    SET(operation, OPERATION_MATMUL_DESC, BACKEND_DESCRIPTOR, 1, &product);
    void *lengths = node(4);
    if (WITH_LENGTHS) SET(operation, OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, BACKEND_DESCRIPTOR, 1, &lengths);
    cudnnBackendFinalize(operation), cudnnBackendDestroyDescriptor(a);
    void *graph = backend(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, &operation);
    SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle), cudnnBackendFinalize(graph);
    void *heuristic = backend(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    SET(heuristic, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph);
    SET(heuristic, ENGINEHEUR_MODE, HEUR_MODE, 1, &(int){CUDNN_HEUR_MODE_A}), cudnnBackendFinalize(heuristic);
    void *found[] = {backend(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR), backend(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)};
    cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 2,
                             &(int64_t){0}, found);
    void *plan = backend(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &found[1]), cudnnBackendFinalize(plan);
    void *pack = backend(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, 3 + WITH_LENGTHS, (int64_t[]){3, 1, 2, 4});
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3 + WITH_LENGTHS,
        (void *[]){take(0), take(4096), take(4112), pool});
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &(void *){take(1 << 20)}), cudnnBackendFinalize(pack);
    cudnnBackendExecute(handle, plan, pack);
"""
BLAS = "cublasHandle_t handle; cublasCreate(&handle);"
MATMULS = """
    float one = 1, *on_heap = calloc(1, 4);
    cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 3, 5, 7, &one, take(0), 8, take(4096), 7, &one, take(8192), 4);
    cublasGemmStridedBatchedEx(handle, 0, 1, 4, 6, 8, &one, take(0), CUDA_R_16F, 4, 100, take(4096), CUDA_R_16F, 6, 0,
                               on_heap, take(8192), CUDA_R_32F, 4, 24, 3, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    cublasZgemm(handle, 0, 0, 2, 2, 2, &(cuDoubleComplex){1, 2}, take(0), 2, take(256), 2, &(cuDoubleComplex){0, 0},
                take(512), 2);
    cublasHgemm(handle, 0, 0, 8, 8, 8, &(short){0x3c00}, take(0), 8, take(256), 8, &(short){0}, take(512), 8);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    cublasDgemm(handle, 0, 0, 9, 9, 9, take(1 << 20), take(0), 9, take(4096), 9, take(2 << 20), take(8192), 9);

    cublasLtHandle_t light;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayout_t square;
    cublasLtCreate(&light), cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 16, 16, 16);
    cublasLtMatmul(light, &operation, &one, take(0), square, take(4096), square, &one, take(8192), square, take(8192),
                   square, NULL, NULL, 0, NULL);
"""


def trace(work, body, *command, with_lengths=0, env=None, **settings):
    flags = [f"-DWITH_LENGTHS={with_lengths}", *simulator.flags(*reproducing.LIBRARIES, "nccl")]
    work.compile("app", f"{START}int main() {{ {body} }}", *flags)
    return work.run(*command, env=simulator.settings(work, **settings) | (env or {}))


def last_id(work, function):
    return work.calls(function)[-1]["id"]


def rerun(work, function, *options, **settings):
    own = reproducing.build(work, "--call", last_id(work, function), *options)
    return own, own.run(env=simulator.settings(own, **settings))


def allocations(own):
    return sorted(call["args"]["size"] for call in own.calls("cudaMalloc"))


def refusal(work, *arguments):
    done = work.gputrace("repro", *arguments, status=(2,))
    assert done.stdout == ""
    return done.stderr


def test_a_legacy_convolution_has_just_what_it_depends_on(work):
    trace(work, CONVOLUTION)
    assert len(reproducing.round_trip(work)) == 1
    own, _ = rerun(work, "cudnnConvolutionForward")
    arguments = own.calls("cudnnConvolutionForward")[0]["args"]
    assert (arguments["alpha"], arguments["beta"]) == (0.1, -2)
    assert [int(arguments[name], 16) % 256 for name in "xwy"] == [8, 0, 64]
    assert allocations(own) == [8 * 144, 8 * 512 + 8, 8 * 576 + 64, 1 << 20]
    assert len(own.calls("cudnnSetTensor4dDescriptor")) == 2
    assert own.calls("cudnnSetStream")[0]["args"]["streamId"] == own.calls("cudaStreamCreate")[0]["args"]["pStream"]
    for words in (
        "CUDNN_TENSOR_NHWC",
        "Tensor contents are not captured",
        "libcudnn.so.9, version 9",
        "Simulated A100",
    ):
        assert words in reproducing.source(own)


def test_a_buffer_that_was_too_small_is_pointed_out(work):
    trace(work, CONVOLUTION.replace("take(8)", "take((64 << 20) - 1024)"))
    assert (
        "x had 1024 bytes left in its allocation"
        in work.gputrace("repro", "--call", last_id(work, "cudnnConvolutionForward")).stdout
    )


def test_a_graph_keeps_its_engine_strides_and_overlaps(work):
    trace(work, GRAPH)
    assert [row["algorithm"] for row in reproducing.round_trip(work)] == ["eng1_k2=3_k14=2"]
    own, _ = rerun(work, "cudnnBackendExecute")
    extent = 2 * (1 + 128 + 7 * 16 + 7)
    assert allocations(own) == [extent, extent + 16, 1 << 20]


def test_a_plan_that_fails_gets_its_configuration_from_the_heuristics(work):
    trace(work, GRAPH, inject="cudnnBackendFinalize:9:3000")
    (failed,) = (call for call in work.calls("cudnnBackendFinalize") if call["failed"])
    own = reproducing.build(work, "--call", failed["id"])
    assert own.run().returncode == 0
    assert own.calls("cudnnBackendFinalize")[-1]["args"]["descriptor"].keys() == failed["args"]["descriptor"].keys()
    assert "answers[1] = enginecfg;" in reproducing.source(own)


def test_a_query_of_the_heuristics(work):
    trace(work, GRAPH)
    own, done = rerun(work, "cudnnBackendGetAttribute")
    assert (done.returncode, own.calls("cudnnBackendGetAttribute")[0]["args"]["elementCount"]) == (0, 2)


def test_a_batch_of_pointers_gets_a_matrix_for_each(work):
    call = "cublasSgemmBatched(handle, 0, 0, 3, 5, 7, &one, take(0), 3, take(4096), 7, &one, take(8192), 3, 2);"
    trace(work, BLAS + "float one = 1;" + call)
    assert len(reproducing.round_trip(work)) == 1
    assert sorted(allocations(rerun(work, "cublasSgemmBatched")[0])) == [16, 16, 16, 60, 60, 84, 84, 140, 140]


def test_matmuls(work):
    trace(work, BLAS + MATMULS)
    assert len(reproducing.round_trip(work)) == 6
    assert allocations(rerun(work, "cublasSgemm_v2")[0]) == [4 * 4 * 5, 4 * 8 * 3, 4 * 7 * 5]
    assert allocations(rerun(work, "cublasGemmStridedBatchedEx")[0]) == [2 * 48, 4 * (24 + 48), 2 * (32 + 200)]
    arguments = rerun(work, "cublasLtMatmul")[0].calls("cublasLtMatmul")[0]["args"]
    assert arguments["C"] == arguments["D"] != arguments["A"]


@pytest.mark.parametrize(
    ("body", "function", "status"),
    [
        ("void *p; cudaMalloc(&p, 1ULL << 50);", "cudaMalloc", 2),
        ("cudaSetDevice(9);", "cudaSetDevice", 101),
        ("cudaFree(take(0)); cudaFree(pool);", "cudaFree", 1),
        ("cudaFree(take(0));", "cudaFree", 0),
        ("cudaMemcpy(take(16), malloc(5000), 5000, cudaMemcpyHostToDevice);", "cudaMemcpy", 0),
        ("struct cudaDeviceProp p; cudaGetDeviceProperties(&p, 0);", "cudaGetDeviceProperties_v2", 0),
        ("CUdeviceptr p; take(0); cuMemAlloc(&p, 1ULL << 50);", "cuMemAlloc_v2", 2),
        ("cuMemsetD8((CUdeviceptr)take(0), 1, 100);", "cuMemsetD8_v2", 0),
    ],
)
def test_other_calls_end_as_they_did(work, body, function, status):
    trace(work, body)
    assert work.calls(function)[-1]["status"] == status
    assert rerun(work, function)[1].stdout == f"{function} returned {status}\n"


def test_the_timing_loop_waits_for_the_device(work):
    trace(work, CONVOLUTION)
    own, done = rerun(work, "cudnnConvolutionForward", "--time", kernels="*conv_fwd*:1ms")
    assert float(re.search(r"([\d.]+) us per call over 100 calls", done.stdout)[1]) >= 1000
    assert len(own.calls("cudnnConvolutionForward")) == 101
    own, done = rerun(work, "cudaMalloc", "--time")
    assert "for the one call" in done.stdout and len(own.calls("cudaMalloc")) == 1


def test_the_crashing_call_is_the_default_even_after_the_size_cap(work):
    filler = "for (int i = 0; i < 1500000; i++) cudaSetDevice(0); cudnnConvolutionForward("
    cap = {"GPUTRACE_MAX_SIZE": "2M"}
    body = "take(0);" + CONVOLUTION.replace("cudnnConvolutionForward(", filler)
    assert trace(work, body, env=cap, inject="cudnnConvolutionForward:1:abort").returncode == -6
    assert work.json("summary")[0]["dropped_calls"] > 0
    own = reproducing.build(work)
    assert own.run(env=simulator.settings(own, inject="cudnnConvolutionForward:1:abort")).returncode == -6
    assert own.json("crash")[0]["call"]["args"]["xDesc"]["dims"] == [2, 4, 8, 8]


@pytest.mark.parametrize(
    ("body", "function", "reason"),
    [
        (CONVOLUTION, "cuLaunchKernel", "neither a kernel's code nor its arguments"),
        ("cudaDeviceSynchronize();", "cudaDeviceSynchronize", "it only waits"),
        ("ncclGroupStart();", "ncclGroupStart", "other ranks"),
        (GRAPH, "cudnnBackendExecute", "holds indices, lengths or pointers"),
        (
            "SET(backend(CUDNN_BACKEND_TENSOR_DESCRIPTOR), TENSOR_DIMENSIONS, INT64, 9000, calloc(9000, 8));",
            "cudnnBackendSetAttribute",
            "keeps only the start of arrayOfElements",
        ),
    ],
    ids=["launch", "wait", "nccl", "lengths", "long array"],
)
def test_refusals_give_their_reason(work, body, function, reason):
    trace(work, body, with_lengths=1)
    assert reason in refusal(work, "--call", last_id(work, function))


def test_a_handle_whose_creation_was_filtered_out_is_not_called_bad(work):
    trace(work, CONVOLUTION, env={"GPUTRACE_EXCLUDE": "cudnnCreate"}, inject="cudnnConvolutionForward:1:segv")
    assert work.json("crash")[0]["suspects"] == []
    assert "does not show how handle" in refusal(work)


def test_no_call_to_choose(work):
    trace(work, "cudaSetDevice(0);")
    assert "nothing crashed" in refusal(work)
    assert "has no call 999" in refusal(work, "--call", 999)
    trace(work, "cudaSetDevice(0); abort();")
    assert "outside any GPU call" in refusal(work)


def test_text_from_the_trace_stays_text(work):
    words = "*/ int broken = ; /* ??/ \\"
    text = '", 1); exit(9); //\\n\\\\ ??/'
    escaped = text.replace('"', '\\"')
    body = f'SET(backend(5), EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, sizeof "{escaped}", "{escaped}");'
    trace(work, body, "./app", words, devices=words.replace(":", ""))
    own, done = rerun(work, "cudnnBackendSetAttribute")
    assert done.returncode == 0
    given = [each.calls("cudnnBackendSetAttribute")[0]["args"]["arrayOfElements"] for each in (work, own)]
    assert given[0] == given[1] and "exit(9)" in given[0]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("system;-;runtime;int,i32;status;;command,const char *,in,char,nul", "not a public function"),
        ("cudaA(),system;-;runtime;int,i32;status;;command,const char *,in,char,nul", "not a public function"),
        ("cudaA;-;runtime;int,i32;status;;text,const int[abort()] *,in,u8,2", "not one of CUDA's"),
    ],
)
def test_a_forged_table_cannot_put_code_into_the_program(work, row, reason):
    forged = synthetic.Trace()
    forged.functions["forged"] = 0
    forged.note("function", id=0, row=row, version=1300)
    forged.lane().call("forged", 1 << 20, b"id")
    forged.write(work.traces)
    assert reason in refusal(work, "--call", 1)


@pytest.mark.parametrize(
    ("body", "function"),
    [(CONVOLUTION, "cudnnConvolutionForward"), (GRAPH, "cudnnBackendExecute"), (BLAS + MATMULS, "cublasLtMatmul")],
    ids=["legacy", "graph", "matmul"],
)
def test_damaged_calls_give_a_report_and_a_program_or_a_refusal(work, body, function):
    """The last calls of a crashed process lie in its lane, where no checksum keeps damage from the decoders."""
    trace(work, body, inject=f"{function}:1:segv")
    (path,) = work.traces.iterdir()
    intact = path.read_bytes()
    slots = range(synthetic.SLOT, len(intact), synthetic.SLOT)
    lane = next(at for at in slots if intact[at : at + 8] == b"slot\1\0\0\0")
    used = [at for at in range(lane + 128, lane + synthetic.SLOT // 2) if intact[at]]
    chance, programs = random.Random(1), 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 15))):
        damaged = bytearray(intact)
        for at in chance.sample(used, chance.choice([1, 1, 3])):
            damaged[at] = chance.choice([0, 1, 127, 255, chance.randrange(256), damaged[at] ^ 1])
        path.write_bytes(damaged)
        work.json("crash")
        programs += work.gputrace("repro", "--time", status=(0, 2), timeout=20).returncode == 0
    assert programs
