"""Reproducers of the math libraries, with stand-ins for the calls that need a device."""

import re

import pytest
import reproducing
import simulator
from harness import fetched, real_stack

HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in ["cublas_v2", "cufftXt", "cusolverDn", "cusolverSp_LOWLEVEL_PREVIEW", "cusparse", "curand"]
)
PRINT_INTS = """static int print_ints(const int *list, int count) {
    int seen[16]; cudaMemcpy(seen, list, 4 * count, 4);
    for (int i = 0; i < count; i++) printf("%d ", seen[i]);
    return 6; }
"""
STAND_INS = {
    "cublas.so.12": """int cublasCreate_v2(void **made) { *made = malloc(1); return 0; }
        static int fill(void **list, int at, int bytes) {
            void *matrix; return cudaMemcpy(&matrix, list + at, 8, 4) + cudaMemset(matrix, 0, bytes); }
        int cublasSgetrsBatched(long a, int b, int n, int c, void **as, int d, int *pivots, void **bs, int e,
                                int *info) {
            *info = 0; print_ints(pivots, 6);
            printf("%d\\n", fill(as, 1, 4 * d * n) + fill(bs, 1, 4 * e * c)); return 6; }
        int cublasSgemmGroupedBatched(long a, long b, long c, int *m, int *n, int *k, float *alpha, void **as,
                                      int *lda) {
            printf("%d %d %g %d\\n", m[1], k[1], alpha[1], fill(as, 4, 4 * lda[1] * k[1])); return 6; }""",
    "cufft.so.12": """int cufftCreate(int *plan) { *plan = 0; return 0; }
        int cufftMakePlan1d(int plan, int size, int type, int batch, size_t *bytes) { *bytes = size; return 0; }
        int cufftXtSetCallback() { return 0; }
        int cufftExecC2C(int plan, void *in, void *out, int way) {
            printf("%d %d %d\\n", plan, in == out, way); return 6; }""",
    "cusolver.so.12": """int cusolverDnCreate(void **made) { *made = malloc(1); return 0; }
        int cusolverDnSgetrs(long a, int b, int n, int c, long d, int e, int *pivots) { return print_ints(pivots, n); }
        int cusolverSpCreate(void **made) { return cusolverDnCreate(made); }
        int cusolverSpScsrlsvqrHost(long a, int m, int nnz, long b, float *values, int *offsets, int *columns) {
            printf("%d %d %d %g\\n", offsets[0], offsets[m], columns[nnz - 1], values[nnz - 1]); return 6; }
        int cusolverDnXpotrf(long a, long b, int c, long n, int d, long e, long f, int g, long h, long i, char *host) {
            printf("%ld %d\\n", n, host[99]); return 6; }
        int cusolverDnSpotrfBatched(long a, int b, int n, void **list) {
            cudaMemcpy(&a, list + 1, 8, 4); printf("%d %d\\n", n, cudaMemset(a, 0, 4 * n * n)); return 6; }""",
    "cusparse.so.12": """static int *offsets, *columns, seen[10];
        int cusparseCreate(void **made) { *made = malloc(1); return 0; }
        int cusparseCreateDnVec(void **made) { return cusparseCreate(made); }
        int cusparseCreateCsr(void **made, long a, long b, long c, int *d, int *e) {
            offsets = d, columns = e; return cusparseCreate(made); }
        int cusparseSpSV_createDescr(void **made) { return cusparseCreate(made); }
        int cusparseSpGEMM_createDescr(void **made) { return cusparseCreate(made); }
        int cusparseSpMatSetAttribute(long a, int which, int *value) { return !printf("%d=%d ", which, *value); }
        /* The sizes that it asks for differ in the reproducer, as they may for other indices. */
        static size_t need(size_t bytes) { return getenv("LD_PRELOAD") ? bytes : 1000 * bytes; }
        static int use(const char *stage, void *buffer, size_t bytes) {
            printf("%s ", stage); return cudaMemset(buffer, 0, need(bytes)); }
        #define EIGHT long a, long b, long c, long d, long e, long f, long g, long h
        int cusparseSpSV_bufferSize(EIGHT, long descriptor, size_t *bytes) { *bytes = need(100); return 0; }
        int cusparseSpSV_analysis(EIGHT, long descriptor, void *buffer) { return use("analysis", buffer, 100); }
        int cusparseSpSV_solve() {
            static int calls; printf("solve "); return getenv("LD_PRELOAD") && ++calls < 3 ? 0 : 6; }
        int cusparseSpGEMM_workEstimation(EIGHT, long i, long j, long k, size_t *bytes, void *buffer) {
            return buffer ? use("estimate", buffer, 100) + (*bytes != need(100)) : !(*bytes = need(100)); }
        int cusparseSpGEMM_compute(EIGHT, long i, long j, long k, size_t *bytes, void *buffer) {
            return buffer ? use("compute", buffer, 200) + (*bytes != need(200)) : !(*bytes = need(200)); }
        int cusparseSpMatGetSize(long a, long *rows, long *cols, long *nnz) { *nnz = need(7); return 0; }
        int cusparseCsrSetPointers(long a, void *b, void *c, void *d) {
            return use("columns", c, 28) + use("values", d, 28); }
        int cusparseSpGEMM_copy() { printf("copy"); return 6; }
        int cusparseSpMV(long a, int b, float *alpha) {
            cudaMemcpy(seen, offsets, 16, 4), cudaMemcpy(seen + 4, columns, 20, 4);
            for (int i = 0; i < 9; i++) printf("%d ", seen[i]);
            printf("%g\\n", *alpha); return 6; }""",
}


def on_stand_in(work, name, main, env=None):
    library = work.library(
        f"lib{name}.so.12",
        "#include <cuda_runtime_api.h>\n" + PRINT_INTS + STAND_INS[f"{name}.so.12"],
        *simulator.flags("cudart"),
    )
    flags = [library, f"-Wl,-rpath,{work.path}", *simulator.flags("cudart"), f"-isystem{fetched('math12')}/include"]
    work.compile("app", f"{HEADERS}int main() {{ char *at; cudaMalloc(&at, 65536); return !!({main}); }}", *flags)
    assert work.run(env=env).returncode == 1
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
        (
            "cusolver",
            "void *h; cusolverDnCreate(&h); cusolverDnSgetrs(h, 0, 3, 1, at, 3, at + 256, at + 512, 3, at + 768)",
            "1 2 3",
        ),
        (
            "cusolver",
            """void *h; int offsets[4], columns[5], singular; float values[5], b[3], x[3]; cusolverSpCreate(&h);
            cusolverSpScsrlsvqrHost(h, 3, 5, 0, values, offsets, columns, b, 0, 0, x, &singular)""",
            "0 5 0 0",
        ),
        (
            "cublas",
            """void *h; int info; cublasCreate(&h);
            cublasSgetrsBatched(h, 0, 3, 500000, at, 500000, at + 256, at + 512, 4, &info, 2)""",
            "1 2 3 1 2 3 0",
        ),
        (
            "cublas",
            """void *h; int no[2] = {0}, m[] = {2, 60}, k[] = {3, 70}, sizes[] = {2, 3}; float one[] = {1, 1};
            cublasCreate(&h);
            cublasSgemmGroupedBatched(h, no, no, m, m, k, one, at, m, at + 256, k, one, at + 512, m, 2, sizes)""",
            "60 70 0 0",
        ),
        (
            "cusparse",
            """void *h, *a, *x, *solve; float one = 1; size_t bytes; int status;
            cusparseCreate(&h); cusparseCreateDnVec(&x, 3, at + 768, 0); cusparseSpSV_createDescr(&solve);
            cusparseCreateCsr(&a, 3, 3, 5, at, at + 256, at + 512, 2, 2, 0, 0);
            for (int which = 0; which < 2; which++) cusparseSpMatSetAttribute(a, which, &(int){1}, 4);
            for (int round = 0; round < 3; round++) {
                cusparseSpSV_bufferSize(h, 0, &one, a, x, x, 0, 0, solve, &bytes);
                cusparseSpSV_analysis(h, 0, &one, a, x, x, 0, 0, solve, at + 1024);
                cusparseSpSV_bufferSize(h, 0, &one, a, x, x, 0, 0, solve, &bytes);
                status = cusparseSpSV_solve(h, 0, &one, a, x, x, 0, 0, solve);
            }
            status""",
            "0=1 1=1 analysis solve",
        ),
        (
            "cusparse",
            """void *h, *a, *c, *product, *buffer; float one = 1; size_t bytes;
            cusparseCreate(&h); cusparseSpGEMM_createDescr(&product);
            cusparseCreateCsr(&a, 3, 3, 5, at, at + 256, at + 512, 2, 2, 0, 0);
            cusparseCreateCsr(&c, 3, 3, 1, 0, 0, 0, 2, 2, 0, 0);
            cusparseSpGEMM_workEstimation(h, 0, 0, &one, a, a, &one, c, 0, 0, product, &bytes, 0);
            cusparseSpGEMM_workEstimation(h, 0, 0, &one, a, a, &one, c, 0, 0, product, &bytes, at + 1024);
            cusparseSpGEMM_compute(h, 0, 0, &one, a, a, &one, c, 0, 0, product, &bytes, 0);
            cusparseSpGEMM_compute(h, 0, 0, &one, a, a, &one, c, 0, 0, product, &bytes, at + 1024);
            cusparseCsrSetPointers(c, at + 2048, at + 4096, at + 8192);
            cusparseSpGEMM_copy(h, 0, 0, &one, a, a, &one, c, 0, 0, product)""",
            "estimate compute columns values copy",
        ),
    ],
    ids=[
        "fft",
        "host workspace",
        "pointers",
        "sparse",
        "pivots",
        "sparse on the host",
        "batch of pivots",
        "groups",
        "sparse solve",
        "sparse product",
    ],
)
def test_the_call_is_made_again(work, library, main, seen):
    flags = on_stand_in(work, library, f"{{ {main}; }}")
    own = reproducing.build(work, "--call", last_call(work), flags=flags)
    assert f"-l{library}" in reproducing.source(own)
    done = own.run(traced=False)
    assert (done.returncode, re.split(r"\n|cu[a-z]+[A-Z]", done.stdout)[0].strip()) == (1, seen), reproducing.source(
        own
    )


def test_more_groups_than_a_call_keeps_are_refused(work):
    main = """void *h; static int ones[5000]; for (int i = 0; i < 5000; i++) ones[i] = 1; cublasCreate(&h);
        cublasSgemmGroupedBatched(h, ones, ones, ones, ones, ones, ones, at, ones, at, ones, ones, at, ones,
                                  5000, ones)"""
    on_stand_in(work, "cublas", f"{{ {main}; }}")
    assert "keeps only the start" in work.gputrace("repro", "--call", last_call(work), status=(2,)).stderr


def test_a_transform_is_not_made_without_its_callback(work):
    main = """int p; size_t n; cufftCreate(&p); cufftMakePlan1d(p, 64, CUFFT_C2C, 1, &n);
        cufftXtSetCallback(p, &at, 0, 0); cufftExecC2C(p, at, at, -1)"""
    on_stand_in(work, "cufft", f"{{ {main}; }}")
    assert "has a callback" in work.gputrace("repro", "--call", last_call(work), status=(2,)).stderr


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


@pytest.mark.parametrize("record", ["auto", "work"])
def test_a_late_staged_call_has_its_stages_or_is_refused(work, record):
    main = """void *h, *a, *x, *solve; float one = 1; size_t bytes;
        cusparseCreate(&h); cusparseSpSV_createDescr(&solve); cusparseCreateDnVec(&x, 3, at + 4096, 0);
        cusparseCreateCsr(&a, 3, 3, 5, at, at + 256, at + 512, 2, 2, 0, 0);
        for (int i = 0; i < 500; i++) { cusparseSpSV_bufferSize(h, 0, &one, a, x, x, 0, 0, solve, &bytes);
            cusparseSpSV_analysis(h, 0, &one, a, x, x, 0, 0, solve, at + 1024); }
        int status = 0; while (!status) status = cusparseSpSV_solve(h, 0, &one, a, x, x, 0, 0, solve); status"""
    flags = on_stand_in(work, "cusparse", f"{{ {main}; }}", env={"GPUTRACE_FULL_CALLS": 0, "GPUTRACE_RECORD": record})
    if record == "auto":
        assert (
            "GPUTRACE_RECORD=work keeps them" in work.gputrace("repro", "--call", last_call(work), status=(2,)).stderr
        )
    else:
        done = reproducing.build(work, "--call", last_call(work), flags=flags).run(traced=False)
        assert done.returncode == 1 and done.stdout.startswith("analysis solve")
