"""The trampoline forwards every call unchanged, and the record survives bad pointers and abrupt exits from a call."""

import pytest
from stand_ins import DECLARATIONS, QUIET, RPATH, devices, program, runtime


def test_registers_floats_structs_and_stack_words(work):
    declarations = """typedef struct { unsigned x, y, z; } dim3; typedef struct { int x, y, z, w, f; } format;
        typedef struct { size_t width, height, depth; } extent;
        int cudaLaunchKernel(const void *f, dim3 grid, dim3 block, void **args, size_t shared, void *stream);
        format cudaCreateChannelDesc(int x, int y, int z, int w, int f);
        int cudaMalloc3D(void *pointer, extent size);
        int cudnnSetLRNDescriptor(void *d, unsigned n, double alpha, double beta, double k);"""
    link = runtime(
        work,
        declarations
        + """int cudaLaunchKernel(const void *f, dim3 g, dim3 b, void **a, size_t shared, void *stream) {
            return !printf("%u %u %zu %p\\n", g.z, b.y, shared, stream); }
        format cudaCreateChannelDesc(int x, int y, int z, int w, int f) { return (format){x, y, z, w, f}; }
        int cudaMalloc3D(void *pointer, extent size) { return printf("%zu\\n", size.depth) * 0 + 2; }""",
    )
    work.library(
        "lib/libcudnn.so.9",
        """int cudnnSetLRNDescriptor(void *d, unsigned n, double a, double b, double k) {
            return !printf("%g\\n", a * b + k); }""",
    )
    main = """int main() {
        cudaLaunchKernel(main, (dim3){7, 8, 9}, (dim3){10, 11, 12}, NULL, 1ull << 33, (void *)2);
        printf("%d\\n", cudaCreateChannelDesc(8, 16, 24, 32, 2).w);
        cudaMalloc3D(NULL, (extent){3, 4, 5});
        return cudnnSetLRNDescriptor((void *)64, 5, 0.5, -1.25, 3); }"""
    work.compile("app", declarations + main, *link, "lib/libcudnn.so.9")
    work.run_both_ways()
    launch, channel, allocation, lrn = (call["args"] for call in work.json("calls"))
    assert (launch["gridDim"], launch["blockDim"], launch["sharedMem"]) == ([7, 8, 9], [10, 11, 12], 1 << 33)
    assert (channel["x"], channel["w"], channel["f"]) == (8, 32, "cudaChannelFormatKindFloat")
    assert allocation["extent"] == {"width": 3, "height": 4, "depth": 5}
    assert (lrn["lrnAlpha"], lrn["lrnBeta"], lrn["lrnK"]) == (0.5, -1.25, 3)


def test_a_wrong_row_does_not_garble_the_call(work):
    parameters = ", ".join([*(f"long a{i}" for i in range(36)), *(f"double d{i}" for i in range(10))])
    weighted = " + ".join([*(f"{i + 1} * a{i}" for i in range(36)), *(f"{i + 1} * d{i}" for i in range(10))])
    link = runtime(work, f"double cudaFree({parameters}) {{ return {weighted}; }}")
    arguments = ", ".join(str(3 * i + 1) for i in range(46))
    work.compile(
        "app", f'double cudaFree({parameters}); int main() {{ printf("%f\\n", cudaFree({arguments})); }}', *link
    )
    work.run_both_ways()
    assert len(work.calls("cudaFree")) == 1


def test_pointers_that_cannot_be_read(work):
    work.library(
        "lib/libcudnn.so.9", "int cudnnSetTensorNdDescriptor() { return 2000; } int cudnnCreate() { return 0; }"
    )
    main = """int cudnnSetTensorNdDescriptor(void *, int, int, int *, int *), cudnnCreate(void **);
        int main() {
            char *pages = mmap(NULL, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            int *last = (int *)(pages + (1 << 16)) - 2;
            munmap(pages + (1 << 16), 1 << 16); last[0] = 5; last[1] = 6;
            cudnnSetTensorNdDescriptor(NULL, 0, 2, last, (int *)16);
            cudnnSetTensorNdDescriptor(NULL, 0, 3, last, (int *)-4);
            cudnnSetTensorNdDescriptor(NULL, 0, -1, last, last);
            cudnnSetTensorNdDescriptor(NULL, 0, 2000000000, last, last);
            munmap(pages, 1 << 16);  /* The shim has seen that this page was readable. */
            cudnnSetTensorNdDescriptor(NULL, 0, 2, last, last);
            return cudnnCreate((void **)16); }"""
    work.compile("app", main, "lib/libcudnn.so.9", RPATH)
    work.run_both_ways()
    calls = work.calls("cudnnSetTensorNdDescriptor")
    assert [call["status_name"] for call in calls] == ["CUDNN_STATUS_BAD_PARAM"] * 5
    assert [call["args"]["dimA"] == [5, 6] for call in calls] == [True, False, False, False, False]


def test_call_at_the_very_top_of_a_coroutines_stack(work):
    before = """#include <ucontext.h>
        static ucontext_t outer, inner;
        static void run(void) { cudaSetDevice(6); puts("back"); }"""
    main = """char *pages = mmap(NULL, 5 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(pages + (4 << 16), 1 << 16, PROT_NONE);
        getcontext(&inner); inner.uc_stack = (stack_t){pages, 0, 4 << 16}; inner.uc_link = &outer;
        makecontext(&inner, run, 0); swapcontext(&outer, &inner)"""
    program(work, main, before=before)
    work.run_both_ways()
    assert devices(work) == [6]


DEEPER = (
    "__attribute__((noinline)) static void deeper(int d) { volatile char pad[4096] = {0}; cudaSetDevice(d + pad[0]); }"
)


def test_exception_passes_through(work):
    work.library(
        "lib/libcudart.so.12", 'extern "C" int cudaSetDevice(int d) { if (d == 1) throw d; return 0; }', language="c++"
    )
    main = f"""extern "C" int cudaSetDevice(int); {DEEPER}
        int main() {{ try {{ cudaSetDevice(1); }} catch (int d) {{ printf("caught %d\\n", d); }} deeper(2); }}"""
    work.compile("app", main, "lib/libcudart.so.12", RPATH, language="c++")
    work.run_both_ways()
    first, second = work.calls("cudaSetDevice")
    assert (first["duration_ns"], second["depth"]) == (None, 0)


@pytest.mark.parametrize("afterwards", ["cudaSetDevice(2)", "deeper(2)"])
def test_longjmp_out_of_a_call(work, afterwards):
    source = "#include <setjmp.h>\njmp_buf back; int cudaSetDevice(int d) { if (d == 1) longjmp(back, 1); return 0; }"
    before = f"#include <setjmp.h>\nextern jmp_buf back; {DEEPER}"
    link = runtime(work, source, flags=["-Wl,-Bno-symbolic"])
    work.compile(
        "app", f"{DECLARATIONS}{before} int main() {{ if (!setjmp(back)) cudaSetDevice(1); {afterwards}; }}", *link
    )
    work.run_both_ways()
    assert [call["depth"] for call in work.calls("cudaSetDevice")] == [0, 0]


def test_nesting_across_many_blocks(work):
    work.library("lib/libcuda.so.1", "int cuCtxSynchronize(void) { return 0; }")
    source = "int cuCtxSynchronize(void); int cudaSetDevice(int n) { while (n--) cuCtxSynchronize(); return 101; }"
    link = runtime(work, source, flags=["lib/libcuda.so.1", "-Wl,-rpath,$ORIGIN"])
    work.compile("app", DECLARATIONS + "int main() { cudaSetDevice(40000); cudaSetDevice(1); }", *link)
    work.run_both_ways()
    calls = work.json("calls")
    assert [call["depth"] for call in calls] == [0, *[1] * 40000, 0, 1]
    assert calls[0]["status_name"] == "cudaErrorInvalidDevice"
    assert calls[0]["duration_ns"] >= sum(call["duration_ns"] for call in calls[1:40001])


def test_recursion_deeper_than_the_trace_keeps(work):
    source = 'int cudaSetDevice(int n) { return n ? ((int (*)(int))dlsym(RTLD_DEFAULT, "again"))(n - 1) + 1 : 0; }'
    before = "int again(int n) { return cudaSetDevice(n); }"
    program(work, 'printf("%d\\n", cudaSetDevice(100)); cudaSetDevice(0)', "-rdynamic", source=source, before=before)
    work.run_both_ways()
    assert [call["depth"] for call in work.calls("cudaSetDevice")] == [*range(32), 0]


def test_durations_follow_the_clock(work):
    main = """struct timespec a, b; clock_gettime(CLOCK_MONOTONIC, &a); cudaSetDevice(60000);
        clock_gettime(CLOCK_MONOTONIC, &b); printf("%ld", (b.tv_sec - a.tv_sec) * 1000000000 + b.tv_nsec - a.tv_nsec)"""
    program(work, main, source="int cudaSetDevice(int n) { return usleep(n); }")
    measured = int(work.run().stdout)
    assert 60_000_000 <= work.calls("cudaSetDevice")[0]["duration_ns"] * 1.001 <= measured * 1.002


@pytest.mark.parametrize(
    ("soname", "name"),
    [("9.0", "cudaErrorLaunchFailure"), ("10.0", "cudaErrorLaunchFailure"), ("10.1", "cudaErrorCudartUnloading")],
)
def test_status_is_named_by_the_librarys_version(work, soname, name):
    link = runtime(work, QUIET.replace("0", "4"), major=soname)
    work.compile("app", DECLARATIONS + "int main() { cudaSetDevice(0); }", *link)
    work.run_both_ways()
    assert work.calls("cudaSetDevice")[0]["status_name"] == name
