"""A failed call gets its library's own reason, and the program still reads that library's channels as it would."""

import re

import pytest
import simulator
from diagnosing import simulate
from harness import fetched, real_stack, without_a_driver

CUDNN = """#include <cudnn.h>
static void fail(void) { cudnnBackendDescriptor_t d; cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &d);
    cudnnBackendFinalize(d); }
static void *ask(void *size) { char why[999] = "untouched";
    cudnnGetLastErrorString(why, (size_t)size); puts(why); return 0; }
static void log_it(cudnnSeverity_t severity, void *data, const cudnnDebug_t *debug, const char *text) { puts(text); }
"""


def reasons(work, function):
    return [call.get("reason") for call in work.calls(function)]


def notes(work, kind):
    """Short notes lie in the file as they are."""
    (trace,) = work.traces.glob("*.gtrace")
    bodies = re.findall(rb"kind=%s\0((?:[a-z_]+=[ -~]*\0)*)" % kind.encode(), trace.read_bytes())
    return [dict(field.split("=", 1) for field in body.decode().split("\0")[:-1]) for body in bodies]


def test_cudnns_message_is_taken_and_still_read_as_untraced(work):
    main = """int main() { void *all = (void *)999; pthread_t other; cudnnRNNDataDescriptor_t d; int steps = 96000;
        unsigned mask; void *data; cudnnCallback_t callback;
        fail(); ask(all); ask(all); fail(); ask((void *)5); ask(all); fail(); ask(0); ask(all);
        fail(); cudnnCreateRNNDataDescriptor(&d); cudnnSetRNNDataDescriptor(d, 0, 0, steps, 1, 1, &steps, 0); ask(all);
        fail(); cudnnBackendFinalize(0); ask(all); ask(all);
        fail(); pthread_create(&other, 0, ask, all); pthread_join(other, 0); ask(all);
        cudnnGetCallback(&mask, &data, &callback); printf("%u %p\\n", mask, callback); return 0; }"""
    work.compile("app", CUDNN + main, *real_stack("cuda13", "cudnn"))
    first = work.run_both_ways().stdout.splitlines()[0]
    said = reasons(work, "cudnnBackendFinalize")
    assert first and said.count(first) == 6 and "descriptor" in said[5]
    assert reasons(work, "cudnnSetRNNDataDescriptor") == [None]


@pytest.mark.parametrize(("mask", "has_reason"), [(2, True), (15, False)])
def test_a_programs_own_cudnn_log_shows_nothing_of_the_shim(work, mask, has_reason):
    main = f"int main() {{ cudnnSetCallback({mask}, 0, log_it); fail(); ask((void *)999); return 0; }}"
    work.compile("app", CUDNN + main, *real_stack("cuda13", "cudnn"))
    work.run_both_ways()
    assert bool(reasons(work, "cudnnBackendFinalize")[0]) == has_reason


@without_a_driver
@pytest.mark.parametrize("own", ["", "cublasLtLoggerSetLevel(1)", "cublasLtLoggerSetCallback(hear)"])
def test_cublaslts_error_is_heard_until_the_program_wants_the_log(work, own):
    source = f"""#include <cublasLt.h>
        static void hear(int level, const char *function, const char *text) {{ puts(text); }}
        int main() {{ cublasLtHandle_t h; cublasLtCreate(&h); {own}; cublasLtCreate(&h); return 0; }}"""
    work.compile("app", source, *real_stack("cuda13", "cublasLt"))
    plain, traced = (work.run(traced=traced).stdout.splitlines() for traced in (False, True))
    assert [line.split("]")[-1] for line in traced] == [line.split("]")[-1] for line in plain]
    assert len(plain) == ("Level" in own)
    first, second = reasons(work, "cublasLtCreate")
    assert "driver" in first and (second is None) == bool(own)


def test_compilers_give_their_error_lines_and_no_source(work):
    source = """#include <nvrtc.h>
        #include <nvJitLink.h>
        int main() { nvrtcProgram p; char log[9999]; nvJitLinkHandle link; const char *arch = "-arch=sm_90";
            nvrtcCreateProgram(&p, "__global__ void k() { undeclared(); /* error: private */ }", "k.cu", 0, 0, 0);
            nvrtcCompileProgram(p, 0, 0); nvrtcGetProgramLog(p, log); puts(log);
            const char ptx[] = ".version 8.0\\n.target sm_90\\n.address_size 64\\n.entry k() { nonsense; }";
            nvJitLinkCreate(&link, 1, &arch);
            if (!nvJitLinkAddData(link, NVJITLINK_INPUT_PTX, ptx, sizeof ptx, "k")) nvJitLinkComplete(link);
            nvJitLinkGetErrorLog(link, log); puts(log); return 0; }"""
    work.compile("app", source, *real_stack("math13", "nvrtc", "nvJitLink"), *real_stack("cuda13"))
    work.run_both_ways()
    compiled, linked = [call["reason"] for call in work.json("calls") if call["failed"]]
    assert "undeclared" in compiled and "private" not in compiled
    assert "nonsense" in linked


def test_what_a_compiler_quotes_is_masked(work):
    key = "q7Zk2PxV9mWt4RbN8sLd3YhF"
    source = r"""#include <nvrtc.h>
        void compile(const char *text, const char *option) { nvrtcProgram p;
            nvrtcCreateProgram(&p, text, "kernels/attention_fp16.cu", 0, 0, 0); nvrtcCompileProgram(p, 1, &option); }
        int main() {
            compile("__global__ void k() { TOKEN + cutlass_tensorop_s1688gemm_128x128; }", "-DTOKEN=hf_KEY");
            compile("#error see https://me:plain@host/x?sig=KEY", "-G"); compile("", "--api-key=plain"); return 0; }"""
    work.compile("app", source.replace("KEY", key), *real_stack("math13", "nvrtc"), *real_stack("cuda13"))
    work.run()
    unknown, directive, option = reasons(work, "nvrtcCompileProgram")
    assert 'kernels/attention_fp16.cu(1): error: identifier "***" is undefined' in unknown
    assert '"cutlass_tensorop_s1688gemm_128x128"' in unknown
    assert "https://***@host/x?***" in directive and "--api-key=***" in option


DRIVER = """static char said[999] = "old\\n";
    int cuInit(unsigned flags) { return 0; }
    int cuLogsCurrent(unsigned *at, unsigned flags) { *at = strlen(said); return 0; }
    int cuLogsDumpToMemory(unsigned *at, char *out, size_t *size, unsigned flags) {
        *size = snprintf(out, *size, "%s", said + (at ? *at : 0)); if (at) *at = strlen(said); return 0; }
    int cuMemFree_v2(long n) { if (n) sprintf(said + strlen(said), "no block %ld\\n", n); return 1; }
    int cuModuleLoadDataEx(void *m, void *image, unsigned n, int *options, char **values) {
        strcpy(values[1], "ptxas application ptx input, line 4; error   : Unknown symbol 'x'\\n"); return 218; }"""


def test_the_drivers_log_and_its_ptx_compiler(work):
    work.library("lib/libcuda.so.1", DRIVER)
    main = """int main() { char log[999], errors[999]; size_t size = sizeof log; void *module; cuInit(0);
        for (long n = 5; n >= 0; n--) cuMemFree_v2(n);
        cuModuleLoadDataEx(&module, "ptx", 2, (int[]){6, 5}, (void *[]){(void *)999, errors});
        cuLogsDumpToMemory(NULL, log, &size, 0); puts(log); puts(errors); return 0; }"""
    work.compile("app", main, "lib/libcuda.so.1", "-Wl,-rpath,$ORIGIN/lib")
    work.run_both_ways()
    assert reasons(work, "cuMemFree_v2") == [f"no block {n}" for n in (5, 4, 3, 2, 1)] + [None]
    assert "Unknown symbol" in reasons(work, "cuModuleLoadDataEx")[0]


LOGGING_DRIVER = """static __thread void *current;
    static int fail(const char *what) { strcat(strcat(said, what), "\\n"); return 201; }
    int cuCtxGetCurrent(void **context) { *context = current; return 0; }
    int cuCtxSetCurrent(void *context) { current = context; return 0; }
    int cuCtxGetDevice(int *device) { *device = 0; return current ? 0 : fail("cuCtxGetDevice"); }
    int cuMemAlloc_v2(void **memory, size_t size) { *memory = said; return current ? 0 : fail("cuMemAlloc"); }
    int cuLaunchKernel(void *kernel) { return 0; }
    int cuFuncGetName(const char **name, void *kernel) { return fail("cuFuncGetName"); }
    int cuKernelGetName(const char **name, void *kernel) { *name = "step"; return 0; }"""


def test_our_queries_stay_out_of_the_drivers_log_and_out_of_reasons(work):
    work.library("lib/libcuda.so.1", DRIVER + LOGGING_DRIVER)
    main = """int main(int argc, char **argv) { char log[999]; size_t size = sizeof log; void *memory; cuInit(0);
        cuCtxSetCurrent(log), cuCtxSetCurrent(NULL), cuMemAlloc_v2(&memory, 8), cuCtxSetCurrent(log);
        for (long kernel = 1; argc > 1 && kernel < 9; kernel++) cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
        cuMemFree_v2(5L); cuLogsDumpToMemory(NULL, log, &size, 0); puts(log); return 0; }"""
    work.compile("app", main, "lib/libcuda.so.1", "-Wl,-rpath,$ORIGIN/lib")
    work.run_both_ways()
    assert reasons(work, "cuMemAlloc_v2") == ["cuMemAlloc"]

    # Nothing tells a kernel's handle from a function's, so the first question about one can fail.
    assert work.run("./app", "launch").stdout.count("cuFuncGetName") == 1
    assert reasons(work, "cuMemFree_v2") == ["no block 5"]
    assert [(row["name"], row["launches"]) for row in work.json("kernels")] == [("step", 8)]


def test_repeated_reasons_leave_a_small_trace_room_for_names(work):
    main = 'use(0); for (int i = 0; i < 160; i++) cudaMalloc(&buffer, 999 * GiB); launch("late")'
    simulate(work, main, env={"GPUTRACE_MAX_SIZE": "1M"})
    assert "CUDA_ERROR_OUT_OF_MEMORY" in reasons(work, "cudaMalloc")[0]
    assert {row["name"] for row in work.json("kernels")} == {"step", "late"}


def test_nccls_last_error(work):
    source = """#include <nccl.h>
        int main() { ncclCommCount(0, 0); puts(ncclGetLastError(0)); return 0; }"""
    work.compile("app", source, *real_stack("cuda13"), f"{fetched('cuda13')}/lib/libnccl.so.2")
    said = work.run_both_ways().stdout.strip()
    assert said and reasons(work, "ncclCommCount") == [said]


NVML_USER = """#include <cuda_runtime_api.h>
    int main() { void *buffer; cudaMalloc(&buffer, 64); dlopen("/no/such.so", RTLD_NOW); cudaMemset(buffer, 0, 64);
        usleep(300000); puts(dlerror());
        void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
        int (*init)(void) = dlsym(nvml, "nvmlInit_v2"), (*shutdown)(void) = dlsym(nvml, "nvmlShutdown");
        printf("%d ", init()); printf("%d", shutdown()); dlclose(nvml); usleep(1400000); return 0; }"""


def test_cards_are_watched_beside_the_programs_own_use_of_nvml(work):
    work.compile("app", NVML_USER, *simulator.flags("cudart"))
    env = simulator.settings(work, devices="A,B", throttle="24:700:700:2") | simulator.WITH_NVML
    assert work.run_both_ways(env=env).stdout.endswith("0 0")
    cards = [(note["device"], note["clock_mhz"], note.get("throttled")) for note in notes(work, "card")]
    assert cards == [("0", "1410", None), ("1", "1410", None), ("1", "700", "power,heat")]
    assert [row["name"] for row in work.json("libs")].count("libnvidia-ml.so.1") == 1


def test_nvml_can_be_turned_off(work):
    work.compile("app", NVML_USER.replace("1400000", "1"), *simulator.flags("cudart"))
    work.run(env=simulator.WITH_NVML | {"GPUTRACE_NVML": 0})
    assert notes(work, "device") and not notes(work, "card")
