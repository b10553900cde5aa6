"""Operations and findings of cuFFT, cuSOLVER, cuSPARSE and cuRAND: the real ones, and stand-ins that launch kernels."""

import diagnosing
import pytest
import simulator
import timed
from harness import fetched, real_stack, without_a_driver

HEADERS = "".join(f"#include <{name}.h>\n" for name in ["cufftXt", "cusolverDn", "cusparse", "curand"])

# Each keeps one stream, and launches one kernel on it. They ignore the arguments that they do not name.
STAND_IN = """#include <cuda.h>
static CUstream chosen;
static int launch(const char *name) {
    CUmodule module; CUfunction function;
    cuModuleLoadData(&module, ""), cuModuleGetFunction(&function, module, name);
    return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, chosen, 0, 0);
}
#define MAKES(name) int name(void **made) { *made = malloc(1); return 0; }
#define BINDS(name) int name(long handle, CUstream stream) { chosen = stream; return 0; }
#define RUNS(name, kernel) int name() { return launch(kernel); }
typedef long _;
"""
STAND_INS = {
    "cufft.so.11": """static int plans;
        int cufftCreate(int *plan) { *plan = plans++; return 0; }
        int cufftPlan1d(int *plan, int size) { return size > 0 ? cufftCreate(plan) : 8; }
        int cufftPlan2d(int *plan) { return cufftCreate(plan); }
        int cufftGetSize(int plan, size_t *size) { *size = 512; return 0; }
        int cufftXtMakePlanMany(_ a, _ b, _ c, _ d, _ e, _ f, _ g, _ h, _ i, _ j, _ k, _ l, size_t *size) {
            *size = 4096; return 0; }
        int cufftExecZ2Z() { return 1; }
        int cufftDestroy() { return 0; }
        BINDS(cufftSetStream) RUNS(cufftExecC2C, "slow_fft") RUNS(cufftExecD2Z, "quick_fft")
        RUNS(cufftXtExec, "quick_fft")""",
    "cusolver.so.11": """MAKES(cusolverDnCreate) BINDS(cusolverDnSetStream) RUNS(cusolverDnDgetrf, "medium_lu")
        RUNS(cusolverDnXpotrf, "quick_cholesky") RUNS(cusolverDnCpotrfBatched, "quick_cholesky")
        int cusolverDnDgetrf_bufferSize(_ a, _ b, _ c, _ d, _ e, int *size) { *size = 100; return 0; }""",
    "cusparse.so.12": """MAKES(cusparseCreate) MAKES(cusparseCreateCsr) MAKES(cusparseCreateDnMat)
        BINDS(cusparseSetStream) RUNS(cusparseSpMM, "medium_spmm")
        int cusparseSpMM_bufferSize(_ a, _ b, _ c, _ d, _ e, _ f, _ g, _ h, _ i, _ j, size_t *size) {
            *size = 768; return 0; }""",
    "curand.so.10": 'MAKES(curandCreateGenerator) BINDS(curandSetStream) RUNS(curandGenerateUniform, "quick_draw")',
}

SPARSE_PRODUCT = """cusparseSpMatDescr_t a; cusparseDnMatDescr_t b, c; float one = 1; void *at = (void *)4096;
    cusparseCreateCsr(&a, 30, 20, 77, at, at, at, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, 0, CUDA_R_32F);
    cusparseCreateDnMat(&b, 30, 5, 30, at, CUDA_R_32F, CUSPARSE_ORDER_COL);
    cusparseCreateDnMat(&c, 20, 5, 20, at, CUDA_R_32F, CUSPARSE_ORDER_COL);
    #define PRODUCT sparse, CUSPARSE_OPERATION_TRANSPOSE, 0, &one, a, b, &one, c, CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2
"""
SPARSE_SHAPE = {"m": 20, "n": 5, "k": 30, "nnz": 77, "dtype": "fp32", "layout": "csr", "flops": 2 * 77 * 5}


def simulate(work, main, timing="cupti", status=0):
    for name, source in STAND_INS.items():
        work.library(f"lib/lib{name}", STAND_IN + source, *simulator.flags("cuda"))
    source = f"{timed.COMMON}{HEADERS}int main() {{ OK(cudaFree(0)); {main}; OK(cudaDeviceSynchronize()); }}"
    links = [*(f"lib/lib{name}" for name in STAND_INS), "-Wl,-rpath,$ORIGIN/lib"]
    work.compile("app", source, *simulator.flags("cuda", "cudart"), f"-isystem{fetched('math12')}/include", *links)
    timed.run(work, timing, status=status)


def run_real(work, major, library, header, main, **env):
    flags = [*real_stack(f"math{major}", library), *real_stack(f"cuda{major}")]
    work.compile("app", f"#include <{header}>\nint main() {{ {main}; }}", *flags)
    return work.run(env={"LD_LIBRARY_PATH": fetched(f"cuda{major}") / "lib"} | env)


def check(work, function, **expected):
    (op,) = [op for op in work.json("ops") if op["function"] == function]
    assert {key: op[key] for key in expected} == expected


def test_transforms(work):
    """The plans are 0, 1 and 2, as NULL and the two default streams are."""
    main = """cufftHandle line, plane, half; size_t size; long long sizes[] = {16, 8, 2};
        OK(cufftPlan1d(&line, 1024, CUFFT_C2C, 8)); OK(cufftPlan2d(&plane, 64, 32, CUFFT_D2Z)); OK(cufftCreate(&half));
        OK(cufftXtMakePlanMany(half, 3, sizes, 0, 1, 1, CUDA_C_16F, 0, 1, 1, CUDA_R_16F, 3, &size, CUDA_C_16F));
        OK(cufftGetSize(line, &size)); OK(cufftExecC2C(line, 0, 0, CUFFT_INVERSE));
        OK(cufftExecD2Z(plane, 0, 0)); OK(cufftXtExec(half, 0, 0, CUFFT_FORWARD))"""
    simulate(work, main)
    check(work, "cufftExecC2C", op="fft_inverse", size=[1024], batch=8, flops=5 * 1024 * 10 * 8, workspace_bytes=512)
    check(work, "cufftExecD2Z", op="fft_forward", size=[64, 32], dtype="fp64", flops=56320, workspace_bytes=None)
    check(work, "cufftXtExec", op="fft_inverse", size=[16, 8, 2], output_type="fp16", batch=3, workspace_bytes=4096)
    diagnosing.silent(work)


def test_factorisations(work):
    main = """cusolverDnHandle_t solver; int size; OK(cusolverDnCreate(&solver));
        OK(cusolverDnDgetrf_bufferSize(solver, 60, 30, 0, 60, &size));
        OK(cusolverDnDgetrf(solver, 60, 30, 0, 60, 0, 0, 0));
        OK(cusolverDnXpotrf(solver, 0, 0, 90, CUDA_R_32F, 0, 90, CUDA_R_32F, 0, 2048, 0, 0, 0));
        OK(cusolverDnCpotrfBatched(solver, 0, 3, 0, 3, 0, 10))"""
    simulate(work, main)
    check(work, "cusolverDnDgetrf", op="getrf", m=60, n=30, dtype="fp64", flops=45000, workspace_required_bytes=800)
    check(work, "cusolverDnXpotrf", op="potrf", n=90, dtype="fp32", flops=243000, workspace_offered_bytes=2048)
    check(work, "cusolverDnCpotrfBatched", op="potrf", batch=10, dtype="complex64", flops=360)


@pytest.mark.parametrize("timing", timed.SOURCES)
def test_kernels_and_times_belong_to_their_calls(work, timing):
    main = f"""cufftHandle plan; cusolverDnHandle_t solver; cusparseHandle_t sparse; curandGenerator_t generator;
        CUstream stream = new_stream(); size_t size; {SPARSE_PRODUCT}
        cufftPlan1d(&plan, 64, CUFFT_C2C, 1), cufftSetStream(plan, stream), cufftExecC2C(plan, 0, 0, CUFFT_FORWARD);
        cusolverDnCreate(&solver), cusolverDnSetStream(solver, stream), cusolverDnDgetrf(solver, 8, 8, 0, 8, 0, 0, 0);
        cusparseCreate(&sparse), cusparseSetStream(sparse, stream);
        cusparseSpMM_bufferSize(PRODUCT, &size), cusparseSpMM(PRODUCT, at);
        curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT), curandSetStream(generator, stream);
        curandGenerateUniform(generator, at, 1000)"""
    simulate(work, main, timing)
    check(work, "cusparseSpMM", op="spmm", workspace_bytes=768, algorithm="CUSPARSE_SPMM_CSR_ALG2", **SPARSE_SHAPE)
    speeds = {"cufftExecC2C": "slow", "cusolverDnDgetrf": "medium", "cusparseSpMM": "medium"}
    stream = work.calls("cufftSetStream")[0]["args"]["stream"]
    for function, speed in (speeds | {"curandGenerateUniform": "quick"}).items():
        check(work, function, device_ns=timed.as_timed(timing, timed.DURATIONS[speed]), source=timed.SOURCES[timing])
        assert work.calls(function)[0]["stream"] == stream
    owners = {row["name"]: [op["op"] for op in row["launched_by"]] for row in work.json("kernels")}
    assert owners == {
        "slow_fft": ["fft_forward"],
        "medium_lu": ["getrf"],
        "medium_spmm": ["spmm"],
        "quick_draw": ["random_uniform"],
    }


def test_a_failed_plan_is_a_finding(work):
    simulate(work, "cufftHandle plan; OK(cufftPlan1d(&plan, 0, CUFFT_C2C, 1))", status=1)
    diagnosing.finding(work, "limit-exceeded", "cufftPlan1d", "CUFFT_INVALID_SIZE", "must be at least 1")


def test_plan_0_can_be_used_after_its_destruction(work):
    main = (
        "cufftHandle plan; OK(cufftPlan1d(&plan, 8, CUFFT_Z2Z, 1)); cufftDestroy(plan); OK(cufftExecZ2Z(plan, 0, 0, 1))"
    )
    simulate(work, main, status=1)
    diagnosing.finding(work, "invalid-handle", "its plan was destroyed by cufftDestroy")


@without_a_driver
@pytest.mark.parametrize("major", [11, 12, 13])
class TestReal:
    @pytest.mark.parametrize(
        ("library", "header", "main", "function"),
        [
            ("cusolver", "cusolverDn.h", "cusolverDnHandle_t h; return !!cusolverDnCreate(&h)", "cusolverDnCreate"),
            ("cufft", "cufft.h", "cufftHandle plan; return !!cufftPlan1d(&plan, 64, CUFFT_C2C, 1)", "cufftPlan1d"),
        ],
    )
    def test_no_start_without_a_driver(self, work, major, library, header, main, function):
        assert run_real(work, major, library, header, main).returncode == 1
        diagnosing.finding(work, "driver-missing")
        assert work.calls(function)[0]["status"]

    def test_sparse_descriptors(self, work, major):
        main = f"cusparseHandle_t sparse = 0; {SPARSE_PRODUCT} cusparseSpMM(PRODUCT, at)"
        run_real(work, major, "cusparse", "cusparse.h", main)
        check(work, "cusparseSpMM", errors=1, **SPARSE_SHAPE)

    @pytest.mark.parametrize(("hidden", "flops"), [("*GetStridedBatch", 4 * 2 * 77 * 5), ("*SetStridedBatch", None)])
    def test_a_sparse_batch_is_right_or_unknown(self, work, major, hidden, flops):
        main = f"""cusparseHandle_t sparse = 0; {SPARSE_PRODUCT} cusparseCsrSetStridedBatch(a, 4, 0, 77);
            cusparseDnMatSetStridedBatch(b, 4, 150); cusparseDnMatSetStridedBatch(c, 4, 100);
            cusparseSpMM(PRODUCT, at)"""
        run_real(work, major, "cusparse", "cusparse.h", main, GPUTRACE_EXCLUDE=hidden)
        check(work, "cusparseSpMM", flops=flops)

    def test_generation_on_the_host(self, work, major):
        main = """curandGenerator_t generator; double drawn[6];
            curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_XORWOW);
            curandGenerateUniformDouble(generator, drawn, 6);
            return !!curandGenerateNormalDouble(generator, drawn, 5, 0, 1)"""
        assert run_real(work, major, "curand", "curand.h", main).returncode == 1
        check(work, "curandGenerateUniformDouble", op="random_uniform", count=6, dtype="fp64", mode="host")
        diagnosing.finding(work, "limit-exceeded", "LENGTH_NOT_MULTIPLE", "a multiple of 2")

    def test_source_that_does_not_compile(self, work, major):
        main = """nvrtcProgram program; nvrtcCreateProgram(&program, "not code", "k.cu", 0, 0, 0);
            return !!nvrtcCompileProgram(program, 0, 0)"""
        assert run_real(work, major, "nvrtc", "nvrtc.h", main).returncode == 1
        assert "nvrtcGetProgramLog" in work.gputrace("diagnose", status=(1,)).stdout
