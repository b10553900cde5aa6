"""Failures that people have reported in public. Each case is named after its report on GitHub."""

import pytest
from diagnosing import finding, simulate
from harness import real_stack

BLAS = "use(0); cublasHandle_t h; cublasCreate(&h); float one = 1; cudaMalloc(&buffer, MiB);"
KERNEL = 'CUmodule m; CUfunction f; cudaFree(0); cuModuleLoadData(&m, ""); cuModuleGetFunction(&f, m, "k");'

# The program, the status that the report shows where the simulator would not give it, the finding, and its words.
REPORTS = {
    "Liu-xiandong/How_to_optimize_in_GPU#5": (
        f"{BLAS} return !!cublasSgemm(h, 0, 0, 64, 32, 16, &one, buffer, 64, buffer, 16, &one, buffer, 32)",
        "cublasSgemm_v2:1:7",
        "limit-exceeded",
        ["ldc is 32, and must be at least 64", "column-major"],
    ),
    "torch/cutorch#55": (
        f"{BLAS} return !!cublasSgemv(h, 0, 2, 1, &one, buffer, 1, buffer, 1, &one, buffer, 1)",
        "cublasSgemv_v2:1:7",
        "limit-exceeded",
        ["lda is 1, and must be at least 2", "column-major"],
    ),
    "pjreddie/darknet#1791": (
        f"{KERNEL} return !!cuLaunchKernel(f, 1 << 27, 1 << 28, 1, 512, 1, 1, 0, 0, 0, 0)",
        "cuLaunchKernel:1:1",
        "limit-exceeded",
        ["the grid's y is 268,435,456, and the limit is 65,535", "split the launch"],
    ),
    "cupy/cupy#2118": (
        f"{KERNEL} return !!cuLaunchKernel(f, 5, 1, 1, 5, 1, 1, 98304, 0, 0, 0)",
        "cuLaunchKernel:1:1",
        "limit-exceeded",
        ["98,304, and the limit is 49,152", "cudaFuncSetAttribute"],
    ),
    "GridTools/gridtools#1390": (
        f"{KERNEL} return !!cuFuncSetAttribute(f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 300000)",
        "cuFuncSetAttribute:1:1",
        "limit-exceeded",
        ["300,000, and the limit is", "smaller tiles"],
    ),
    "cupy/cupy#8778": (
        f"{KERNEL} return !!cuLaunchKernel(f, 128, 1, 1, 256, 1, 1, 0, 0, 0, 0)",
        "cuLaunchKernel:1:912",
        "call-failed",
        ["at most 8 blocks", "NonPortableClusterSizeAllowed"],
    ),
    "heipei/engine-cuda#4": (
        "return !!cudaSetDevice(6)",
        "",
        "call-failed",
        ["device=6", "numbered from 0"],
    ),
    "NVIDIA/cuda-python#556": (
        """CUevent a, b; float ms; use(0); cuEventCreate(&a, CU_EVENT_DISABLE_TIMING); cuEventCreate(&b, 0);
           cuEventRecord(a, 0); cuEventRecord(b, 0); cuCtxSynchronize(); return !!cuEventElapsedTime(&ms, a, b)""",
        "",
        "call-failed",
        ["made without cudaEventDisableTiming"],
    ),
    "torch/cutorch#112": (
        "use(0); cudaDeviceEnablePeerAccess(1, 0); return !!cudaDeviceEnablePeerAccess(1, 0)",
        "cudaDeviceEnablePeerAccess:2:704",
        "program-failed",
        ["cudaErrorPeerAccessAlreadyEnabled", "cudaGetLastError"],
    ),
}


@pytest.mark.parametrize("report", REPORTS)
def test_on_the_simulator(work, report):
    main, inject, kind, words = REPORTS[report]
    simulate(work, main, 1, "#include <cublas_v2.h>\n", inject=inject, devices="A,B")
    finding(work, kind, *words)


def test_an_odd_count_of_normal_numbers(work):
    """chainer/chainer#390, on the real cuRAND."""
    source = """#include <curand.h>
        int main() { curandGenerator_t g; float drawn[1]; curandCreateGeneratorHost(&g, CURAND_RNG_PSEUDO_DEFAULT);
            return !!curandGenerateNormal(g, drawn, 1, 0, 1); }"""
    work.compile("app", source, *real_stack("math13", "curand"), *real_stack("cuda13"))
    assert work.run().returncode == 1
    finding(work, "limit-exceeded", "n is 1, and must be a multiple of 2", "round the count up")
