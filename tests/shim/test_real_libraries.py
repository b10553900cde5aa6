"""cuFFT, cuSPARSE, cuSOLVER, cuRAND, NVRTC and nvJitLink themselves, as far as they go without a GPU."""

import pytest
from harness import fetched, real_stack, without_a_driver

pytestmark = [without_a_driver, pytest.mark.parametrize("major", [11, 12, 13])]


def run(work, major, library, header, main):
    """Returns what the program printed, which is the same untraced."""
    flags = [*real_stack(f"math{major}", library), *real_stack(f"cuda{major}")]
    work.compile("app", f"#include <{header}>\nint main() {{ {main}; return 0; }}", *flags)
    return work.run_both_ways(env={"LD_LIBRARY_PATH": fetched(f"cuda{major}") / "lib"}).stdout


def only(work, function):
    (call,) = [call for call in work.calls(function) if not call["depth"]]
    return call


def test_cufft(work, major):
    main = """cufftHandle plan; int sizes[] = {64, 48};
        printf("%d", cufftPlanMany(&plan, 2, sizes, NULL, 1, 0, NULL, 1, 0, CUFFT_R2C, 8)); cufftDestroy(12345)"""
    status = run(work, major, "cufft", "cufft.h", main)
    call = only(work, "cufftPlanMany")
    assert (call["args"]["n"], call["args"]["type"], call["args"]["batch"]) == ([64, 48], "CUFFT_R2C", 8)
    assert call["status"] == int(status) and call["status_name"].startswith("CUFFT_")
    assert only(work, "cufftDestroy")["status_name"] == "CUFFT_INVALID_PLAN"


def test_cusparse(work, major):
    main = """cusparseSpMatDescr_t a; int64_t rows, columns, entries; void *there = (void *)4096;
        cusparseCreateCsr(&a, 30, 20, 77, there, there, there, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, 0, CUDA_R_32F);
        cusparseSpMatGetSize(a, &rows, &columns, &entries), cusparseDestroySpMat(a)"""
    run(work, major, "cusparse", "cusparse.h", main)
    made, asked = only(work, "cusparseCreateCsr")["args"], only(work, "cusparseSpMatGetSize")["args"]
    assert (made["rows"], made["valueType"], asked["nnz"]) == (30, "CUDA_R_32F", 77)
    assert made["spMatDescr"] == only(work, "cusparseDestroySpMat")["args"]["spMatDescr"]


def test_cusolver(work, major):
    main = "cusolverDnHandle_t solver; cusolverDnCreate(&solver)"
    run(work, major, "cusolver", "cusolverDn.h", main)
    status = only(work, "cusolverDnCreate")["status_name"]
    assert status.startswith("CUSOLVER_STATUS_") and status != "CUSOLVER_STATUS_SUCCESS"
    (version,) = [row["version"] for row in work.json("libs") if row["name"].startswith("libcusolver.")]
    assert f"-{version}" in "".join(path.name for path in fetched(f"math{major}").glob("site-packages/*cusolver*"))


def test_curand(work, major):
    main = """curandGenerator_t generator; float drawn[4];
        curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10);
        curandSetPseudoRandomGeneratorSeed(generator, 7), curandGenerateNormal(generator, drawn, 4, 0.5f, 2);
        printf("%f", drawn[3])"""
    run(work, major, "curand", "curand.h", main)
    call = only(work, "curandGenerateNormal")
    assert (call["status"], call["args"]["n"], call["args"]["mean"], call["args"]["stddev"]) == (0, 4, 0.5, 2)


def test_nvrtc_keeps_no_source_text(work, major):
    main = """nvrtcProgram program; const char *options[] = {"-DOWN_OPTION"}; size_t size; static char code[9999];
        nvrtcCreateProgram(&program, "__global__ void own_kernel() {}", "k.cu", 0, NULL, NULL);
        nvrtcCompileProgram(program, 1, options), nvrtcGetPTXSize(program, &size), nvrtcGetPTX(program, code);
        printf("%zu", size)"""
    size = int(run(work, major, "nvrtc", "nvrtc.h", main))
    assert only(work, "nvrtcCompileProgram")["status_name"] == "NVRTC_SUCCESS"
    assert only(work, "nvrtcGetPTXSize")["args"]["ptxSizeRet"] == size
    shown = work.gputrace("calls", "--json").stdout
    assert "k.cu" in shown and "own_kernel" not in shown and "OWN_OPTION" not in shown


def test_nvjitlink_under_its_plain_names(work, major):
    if major == 11:
        pytest.skip("CUDA 11 has no nvJitLink")
    main = """nvJitLinkHandle link; const char *options[] = {"-arch=sm_80"}; nvJitLinkCreate(&link, 1, options);
        nvJitLinkAddData(link, NVJITLINK_INPUT_PTX, "not code", 9, "part"), nvJitLinkDestroy(&link)"""
    run(work, major, "nvJitLink", "nvJitLink.h", main)
    call = only(work, "nvJitLinkAddData")
    assert (call["args"]["inputType"], call["args"]["name"]) == ("NVJITLINK_INPUT_PTX", "part")
    assert call["status_name"].startswith("NVJITLINK_ERROR_")
