"""The documented limits of the libraries. Launches and cuDNN's tensors are in test_diagnose_causes.py."""

import pytest
import simulator
from diagnosing import finding
from harness import fetched, real_stack

HEADERS = "".join(f"#include <{name}.h>\n" for name in ["cublas_v2", "cublasLt", "nccl"])
START = "cudaFree(0); void *buffer; cublasHandle_t h; cublasCreate(&h); float one = 1; cudaMalloc(&buffer, 1 << 20);"
FP8 = """cublasLtHandle_t lt; cublasLtMatmulDesc_t d; cublasLtMatrixLayout_t a, c; cublasLtCreate(&lt);
    cublasLtMatmulDescCreate(&d, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatrixLayoutCreate(&c, CUDA_R_32F, 24, 24, 24);
    cublasLtMatrixLayoutCreate(&a, CUDA_R_8F_E4M3, 24, 24, 24);"""
INT8 = "&one, buffer, CUDA_R_8I, 6, buffer, CUDA_R_8I, 8, &one, buffer, CUDA_R_32I, 6, CUBLAS_COMPUTE_32I, -1"


@pytest.mark.parametrize(
    ("before", "call", "status", "words"),
    [
        ("", "cublasSgemm_v2(h, 0, 0, -5, 8, 8, &one, buffer, 8, buffer, 8, &one, buffer, 8)", 7, "m is -5"),
        (
            "",
            "cublasSgemm_v2(h, 0, 1, 8, 9, 4, &one, buffer, 8, buffer, 4, &one, buffer, 8)",
            7,
            "ldb is 4, and must be at least 9",
        ),
        ("", f"cublasGemmEx(h, 0, 0, 6, 8, 8, {INT8})", 15, "is 6, and must be a multiple of 4"),
        (
            FP8,
            "cublasLtMatmul(lt, d, &one, buffer, a, buffer, a, &one, buffer, c, buffer, c, 0, 0, 0, 0)",
            15,
            "FP8, is 24",
        ),
        ("", "cudaMemcpy2D(buffer, 16, buffer, 64, 64, 2, 3)", 12, "width is 64, and the limit is 16"),
        (
            "ncclComm_t c; ncclUniqueId id; ncclGetUniqueId(&id);",
            "ncclCommInitRank(&c, 2, id, 2)",
            4,
            "is 3, and the limit is 2",
        ),
    ],
    ids=["negative", "transposed", "int8", "fp8", "pitch", "rank"],
)
def test_on_the_simulator(work, before, call, status, words):
    source = f"{HEADERS}int main() {{ {START} {before} return !!{call}; }}"
    work.compile("app", source, *simulator.flags("cudart", "cublas", "cublasLt", "nccl"))
    assert work.run(env=simulator.settings(work, inject=f"{call.split('(')[0]}:1:{status}")).returncode == 1
    finding(work, "limit-exceeded", words)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("cusparseCreateCsr(&s, 2, 3, 7, at, at, at, 2, 2, 0, CUDA_R_32F)", "nnz is 7, and the limit is 6"),
        ("cusparseCreateCoo(&s, 1L << 32, 3, 7, at, at, at, 2, 0, CUDA_R_32F)", "32-bit indices, is 4,294,967,296"),
        ("cusparseCreateDnMat(&d, 30, 5, 5, at, CUDA_R_32F, CUSPARSE_ORDER_COL)", "ld is 5, and must be at least 30"),
        ("cusparseCreateDnMat(&d, 3, 5, 3, at + 2, CUDA_R_64F, CUSPARSE_ORDER_COL)", "a multiple of 8"),
    ],
    ids=["nnz", "indices", "ld", "alignment"],
)
def test_real_cusparse_refuses_what_its_limits_forbid(work, call, words):
    main = f"cusparseSpMatDescr_t s; cusparseDnMatDescr_t d; char *at = malloc(4096); return !!{call};"
    work.compile(
        "app",
        f"#include <cusparse.h>\nint main() {{ {main} }}",
        *real_stack("math13", "cusparse"),
        *real_stack("cuda13"),
    )
    assert work.run(env={"LD_LIBRARY_PATH": fetched("cuda13") / "lib"}).returncode == 1
    finding(work, "limit-exceeded", words)


@pytest.mark.parametrize(
    ("library", "call", "words"),
    [
        ("cufft", "cufftPlan2d(&plan, 8, 0, CUFFT_C2C)", "size is 0"),
        ("cufft", "cufftPlanMany(&plan, 4, (int[]){2, 2, 2, 2}, 0, 1, 1, 0, 1, 1, CUFFT_C2C, 1)", "rank is 4"),
        (
            "cufft",
            "cufftXtMakePlanMany(0, 1, (long long[]){1280}, 0, 1, 1, 6, 0, 1, 1, 6, 1, &size, 6)",
            "precision, is 5",
        ),
        ("cusolver", "cusolverDnSgesvd_bufferSize(solver, 3, 9, &plan)", "m is 3, and must be at least 9"),
        ("cusolver", "cusolverDnDgetrf_bufferSize(solver, 50000, 50000, 0, 50000, &plan)", "2,500,000,000"),
    ],
    ids=["empty", "rank", "half", "wide", "elements"],
)
def test_libraries_that_answer_only_with_a_device(work, library, call, words):
    """A stand-in refuses the call."""
    refusal = f"int {call.split('(')[0]}() {{ return {8 if library == 'cufft' else 3}; }}"
    maker = "int cusolverDnCreate(void **made) { *made = malloc(1); return 0; }"
    stand_in = work.library(f"lib{library}.so.12", refusal + maker)
    headers = [f"-isystem{fetched(stack)}/include" for stack in ("math13", "cuda13")]
    source = f"""#include <cufftXt.h>\n#include <cusolverDn.h>
        int main() {{ int plan; size_t size; void *solver; cusolverDnCreate(&solver); return !!{call}; }}"""
    work.compile("app", source, *headers, stand_in, "-Wl,-rpath,$ORIGIN")
    assert work.run().returncode == 1
    assert words in next(each for each in work.json("diagnose") if each["id"] == "limit-exceeded")["title"]
