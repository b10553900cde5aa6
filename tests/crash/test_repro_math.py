"""Reproducers of cuFFT, cuSOLVER, cuSPARSE and cuRAND, with stand-ins for the calls that need a device."""

import pytest
import reproducing
import simulator
from harness import fetched, real_stack

HEADERS = "".join(f"#include <{name}.h>\n" for name in ["cufftXt", "cusolverDn", "cusparse", "curand"])
STAND_INS = {
    "cufft.so.12": """int cufftCreate(int *plan) { *plan = 0; return 0; }
        int cufftMakePlan1d(int plan, int size, int type, int batch, size_t *bytes) { *bytes = size; return 0; }
        int cufftExecC2C(int plan, void *in, void *out, int way) {
            printf("%d %d %d\\n", plan, in == out, way); return 6; }""",
    "cusolver.so.12": """int cusolverDnCreate(void **made) { *made = malloc(1); return 0; }
        int cusolverDnSgetrs() { return 6; }
        int cusolverDnXpotrf(long a, long b, int c, long n, int d, long e, long f, int g, long h, long i, char *host) {
            printf("%ld %d\\n", n, host[99]); return 6; }
        int cusolverDnSpotrfBatched(long a, int b, int n, void **list) {
            cudaMemcpy(&a, list + 1, 8, 4); printf("%d %d\\n", n, cudaMemset(a, 0, 4 * n * n)); return 6; }""",
    "cusparse.so.12": """static int *offsets, *columns, seen[10];
        int cusparseCreate(void **made) { *made = malloc(1); return 0; }
        int cusparseCreateDnVec(void **made) { return cusparseCreate(made); }
        int cusparseCreateCsr(void **made, long a, long b, long c, int *d, int *e) {
            offsets = d, columns = e; return cusparseCreate(made); }
        int cusparseSpMV(long a, int b, float *alpha) {
            cudaMemcpy(seen, offsets, 16, 4), cudaMemcpy(seen + 4, columns, 20, 4);
            for (int i = 0; i < 9; i++) printf("%d ", seen[i]);
            printf("%g\\n", *alpha); return 6; }""",
}


def on_stand_in(work, name, main):
    library = work.library(
        f"lib{name}.so.12", "#include <cuda_runtime_api.h>\n" + STAND_INS[f"{name}.so.12"], *simulator.flags("cudart")
    )
    flags = [library, f"-Wl,-rpath,{work.path}", *simulator.flags("cudart"), f"-isystem{fetched('math12')}/include"]
    work.compile("app", f"{HEADERS}int main() {{ char *at; cudaMalloc(&at, 65536); return !!({main}); }}", *flags)
    assert work.run().returncode == 1
    return flags


def last_call(work):
    return [call for call in work.json("calls") if call["status"] and not call["depth"]][-1]["id"]


@pytest.mark.parametrize(
    ("library", "main", "seen"),
    [
        (
            "cufft",
            "int p; size_t n; cufftCreate(&p); cufftMakePlan1d(p, 64, CUFFT_C2C, 1, &n); cufftExecC2C(p, at, at, -1)",
            "0 1 -1",
        ),
        (
            "cusolver",
            """void *h; cusolverDnCreate(&h);
            cusolverDnXpotrf(h, 0, 0, 9, 0, at, 9, 0, at + 512, 64, malloc(100), 100, at + 1024)""",
            "9 0",
        ),
        ("cusolver", "void *h; cusolverDnCreate(&h); cusolverDnSpotrfBatched(h, 0, 3, at, 3, at + 512, 2)", "3 0"),
        (
            "cusparse",
            """void *h, *a, *x; float two = 2; cusparseCreate(&h); cusparseCreateDnVec(&x, 3, at + 768, 0);
            cusparseCreateCsr(&a, 3, 3, 5, at, at + 256, at + 512, 2, 2, 0, 0);
            cusparseSpMV(h, 0, &two, a, x, &two, x, 0, 0, at + 1024)""",
            "0 2 4 5 0 1 0 1 0 2",
        ),
    ],
    ids=["fft", "host workspace", "pointers", "sparse"],
)
def test_the_call_is_made_again(work, library, main, seen):
    flags = on_stand_in(work, library, f"{{ {main}; }}")
    own = reproducing.build(work, "--call", last_call(work), flags=flags)
    assert f"-l{library}" in reproducing.source(own)
    done = own.run(traced=False)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, seen), reproducing.source(own)


def test_pivots_are_not_made_up(work):
    on_stand_in(
        work,
        "cusolver",
        "{ void *h; cusolverDnCreate(&h); cusolverDnSgetrs(h, 0, 3, 1, at, 3, at + 256, at + 512, 3, at + 768); }",
    )
    assert "devIpiv holds indices" in work.gputrace("repro", "--call", last_call(work), status=(2,)).stderr


@pytest.mark.parametrize(
    ("library", "main"),
    [
        (
            "curand",
            """void *g; curandCreateGeneratorHost(&g, CURAND_RNG_PSEUDO_XORWOW);
            curandSetPseudoRandomGeneratorSeed(g, 7); return !!curandGenerateNormal(g, at, 5, 0, 1)""",
        ),
        ("cusparse", "void *a; return !!cusparseCreateCsr(&a, 2, 3, 7, at, at + 256, at + 512, 2, 2, 0, CUDA_R_32F)"),
    ],
    ids=["curand", "cusparse"],
)
def test_a_real_library_fails_in_the_same_way(work, library, main):
    flags, env = [*real_stack("math13", library), *real_stack("cuda13")], {"LD_LIBRARY_PATH": fetched("cuda13") / "lib"}
    work.compile("app", f"{HEADERS}int main() {{ char *at = malloc(4096); {main}; }}", *flags)
    assert work.run(env=env).returncode == 1
    runtime = fetched("cuda13") / "lib/libcudart.so.13"
    own = reproducing.build(work, "--call", last_call(work), flags=[*flags, runtime])
    assert own.run(env=env).returncode == 1, reproducing.source(own)
    made, again = (each.json("calls")[-1] for each in (work, own))
    assert (again["function"], again["status"]) == (made["function"], made["status"])
