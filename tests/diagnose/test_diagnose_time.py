"""Hangs, idle devices and wasted time. The slow programs run side by side, once for the whole file."""

import os
import signal
import subprocess
import sys
import time

import jobs
import pytest
import pythons
import simulator
from diagnosing import RPATH, alarms, build, finding, silent, simulate, start, stop
from harness import READER, Workspace

READY = 'puts("ready"); fflush(stdout);'
PAUSE = "usleep(2400000);"
SLOW_LIBRARY = "__attribute__((constructor)) static void start(void) { usleep(2400000); }"

# Name: the body of main, and the simulator's settings.
SLOW = {
    "idle": (f"use(0); {PAUSE}", {}),
    "idle, then a last launch": (f"cudaSetDevice(0); {PAUSE} use(0)", {}),
    "before opening": (f"int count; cudaGetDeviceCount(&count); {PAUSE} use(0)", {}),
    "after long work": (f"for (int i = 0; i < 8; i++) use(0), usleep(100000); {PAUSE}", {}),
    "waiting": ('use(0); launch("long"); cudaDeviceSynchronize()', {"GPUSIM_KERNELS": "long:2400ms"}),
    "overlapping, timed": (f'use(0); launch("long"); {PAUSE} use(0)', {"GPUSIM_KERNELS": "long:2300ms"}),
    "overlapping, untimed": (
        f'use(0); launch("long"); {PAUSE} cudaDeviceSynchronize()',
        {"GPUSIM_KERNELS": "long:2600ms", "GPUTRACE_TIMING": "off"},
    ),
    "loading by path": ('use(0); dlopen("./libslow.so", RTLD_NOW)', {}),
    "loading by name": ('use(0); dlopen("libslow.so", RTLD_NOW); use(0)', {"LD_LIBRARY_PATH": "."}),
    "start-up": (f"use(0); {PAUSE} for (int i = 0; i < 20; i++) use(0)", {}),
    "notebook": (f"use(0); {PAUSE}", {}),
    "exiting": ("use(0); atexit(linger)", {}),
    "with a working child": (
        'if (argc > 1) { for (int i = 0; i < 24; i++) use(0), usleep(100000); return 0; }use(0); system("./app child")',
        {},
    ),
    "paused": (f"use(0); {PAUSE}", {"GPUTRACE_EXCLUDE": "*Launch*"}),
    "compiling": (
        'use(0); dlopen("./libnvidia-ptxjitcompiler.so.1", RTLD_NOW); use(0)',
        {"GPUSIM_INJECT": "cuModuleLoadData:2:sleep:700ms"},
    ),
    "loading code": ("use(0); use(0)", {"GPUSIM_INJECT": "cuModuleLoadData:2:sleep:600ms"}),
}


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """The finished run of each slow program."""
    folder = tmp_path_factory.mktemp("slow")
    common = Workspace(folder)
    common.library("libslow.so", SLOW_LIBRARY)
    common.library("libnvidia-ptxjitcompiler.so.1", "int unused;")
    cases = "".join(f"case {number}: {{ {main}; }} break;\n" for number, (main, _) in enumerate(SLOW.values()))
    build(common, f'switch (atoi(getenv("CASE"))) {{ {cases} }}', f"static void linger(void) {{ {PAUSE} }}")
    runs, processes = {}, []
    for number, (name, (_, env)) in enumerate(SLOW.items()):
        runs[name] = work = Workspace(folder)
        work.traces = folder / f"traces{number}"
        processes.append(
            subprocess.Popen(
                ["./app", *["ipykernel_launcher"] * (name == "notebook")],
                cwd=folder,
                env=work.environment(True, env=env | {"CASE": number}),
            )
        )
    assert [process.wait(timeout=60) for process in processes] == [0] * len(SLOW)
    return runs


@pytest.mark.parametrize(
    ("name", "words"), [("idle", "1 piece of work before"), ("idle, then a last launch", "and 1 after")]
)
def test_a_device_that_is_opened_and_left_idle(slow, name, words):
    finding(slow[name], "gpu-idle", "had no work for 2.", "Simulated A100", words, severity="warning")


@pytest.mark.parametrize("name", [name for name in SLOW if not name.startswith("idle")])
def test_time_that_is_not_idle(slow, name):
    silent(slow[name], "gpu-idle", "hang")


def test_time_that_goes_to_compiling(slow):
    finding(slow["compiling"], "jit-compile", "ms went to compiling PTX", "ptxjitcompiler", severity="note")
    silent(slow["loading code"], "jit-compile")


HANG = {"GPUSIM_INJECT": "cudaDeviceSynchronize:2:hang"}


def test_a_hang_while_it_lasts_and_once_it_is_stopped(work):
    build(work, f'use(0); launch("spin"); {READY} cudaDeviceSynchronize()')
    process = start(work, READER, "run", "-q", "./app", env=HANG, traced=False)
    try:
        silent(work, "hang")
        time.sleep(2.2)
        finding(work, "hang", "has been in cudaDeviceSynchronize", severity="note")
    finally:
        stop(process, 0, signal.SIGTERM)
    finding(work, "hang", "hung in cudaDeviceSynchronize for", "spin by cuLaunchKernel")


def test_a_process_that_is_killed_in_a_wait(work):
    build(work, f'use(0); launch("spin"); {READY} cudaDeviceSynchronize()')
    stop(start(work, env=HANG))
    finding(work, "hang", "likely hung", "spin")


def test_a_healthy_job_that_is_killed(work):
    build(work, f"for (int i = 0;; i++) {{ use(0); if (i == 20) {{ {READY} }} }}")
    stop(start(work, env={"GPUSIM_KERNELS": "*:5ms"}), 0.05)
    silent(work)


def test_a_thread_that_still_waits_when_the_program_ends_well(work):
    before = "static void *waits(void *unused) { cudaStreamSynchronize(0); return 0; }"
    main = "pthread_t thread; use(0); pthread_create(&thread, 0, waits, 0); usleep(100000); use(0)"
    simulate(work, main, before=before, inject="cudaStreamSynchronize:1:hang")
    silent(work, "hang")


RANKS = """
    ncclUniqueId id; ncclComm_t comm; int rank = 0;
    ncclGetUniqueId(&id);
    while (rank < 3 && !fork()) rank++;
    cudaSetDevice(rank); cudaMalloc(&buffer, MiB);
    if (rank == 2 && %s) pause();
    ncclCommInitRank(&comm, 4, id, rank);
    for (int step = 0; step < 300; step++) {
        if (rank == 2 && step == 299) { %s; }
        ncclAllReduce(buffer, buffer, 16, ncclFloat32, ncclSum, comm, 0);
    }
    cudaDeviceSynchronize()
"""


@pytest.mark.parametrize("asynchronous", [0, 1])
@pytest.mark.parametrize(
    ("deviation", "words"),
    [
        ("return 0", ["waits for rank 2", "never called ncclAllReduce(count=16, fp32", "collective 300", "exited"]),
        ("ncclBroadcast(buffer, buffer, 8, ncclInt32, 0, comm, 0); break", ["rank 2 called ncclBroadcast(count=8"]),
    ],
)
def test_the_rank_that_the_others_wait_for(work, asynchronous, deviation, words):
    run_ranks(work, RANKS % (0, deviation), "ncclAllReduce", 3 * 300, GPUSIM_NCCL_ASYNC=asynchronous)
    # Ranks that share a core do wait for each other.
    along = {each["id"] for each in work.json("diagnose")} & {"communication-bound"}
    assert finding(work, "hang", *words, along=along)["processes"] >= 3


def test_a_rank_that_never_joins(work):
    run_ranks(work, RANKS % (1, ""), "ncclCommInitRank", 3, lingers=3)
    assert "for how long" not in str(finding(work, "hang", "rank 2, which never joined"))


def run_ranks(work, main, function, calls, lingers=0.3, **env):
    """Kills the job once it has made so many calls of a function."""
    build(work, main, "#include <nccl.h>\n")
    environment = work.environment(True, env=env | {"GPUSIM_DEVICES": "A,B,C,D"})
    job = subprocess.Popen(["./app"], cwd=work.path, env=environment, start_new_session=True)
    try:
        # It is an error until the first trace has its header.
        listing = ("calls", "--json", "--function", function)
        jobs.eventually(lambda: work.gputrace(*listing, status=(0, 1, 2)).stdout.count("\n") >= calls, seconds=60)
        time.sleep(lingers)
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()
    time.sleep(0.1)


SEARCH = """cudnnConvolutionFwdAlgoPerf_t found[3]; int count;
    use(0); cudnnCreate(&handle);
    for (int i = 0; i < 40; i++) {
        describe(%s);
        if (%s) cudnnFindConvolutionForwardAlgorithm(handle, x, w, conv, y, 3, &count, found);
        convolve(0);
    }"""


@pytest.mark.parametrize(("shape", "word"), [("8 + i, 16", "different shapes"), ("8, 16", "the same shape")])
def test_a_search_in_every_step(work, shape, word):
    simulate(work, SEARCH % (shape, 1), inject="cudnnFind*:1+:sleep:5ms")
    finding(work, "repeated-autotune", "40 searches", word, " ms", severity="warning")
    simulate(work, SEARCH % ("8, 16", "!i"), inject="cudnnFind*:1+:sleep:5ms")
    silent(work, "repeated-autotune")


@pytest.mark.parametrize("lasts", ["5ms", "0"])
def test_a_heuristic_in_every_step_counts_only_if_it_is_slow(work, lasts):
    main = SEARCH.replace("cudnnFindConvolutionForwardAlgorithm", "cudnnGetConvolutionForwardAlgorithm_v7")
    simulate(
        work,
        main % ("8 + i, 16", 1),
        inject=f"cudnnGetConvolutionForwardAlgorithm_v7:1+:sleep:{lasts}" * (lasts != "0"),
    )
    if lasts == "0":
        silent(work, "repeated-autotune")
    else:
        finding(work, "repeated-autotune", "by heuristic", "different shapes", severity="warning")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("describe(8, 16); ask(i >= 12); convolve(i >= 12)", "uses the algorithm"),
        ("describe(i < 12 ? 8 : 64, 16); convolve(0)", "another shape"),
    ],
    ids=["algorithm", "shape"],
)
def test_a_slowdown_names_the_operation_that_changed(work, change, words):
    main = f"""use(0); cudnnCreate(&handle); cudaMalloc(&buffer, 8 * MiB);
        for (int i = 0; i < 24; i++) {{ {change}; cudaDeviceSynchronize(); }}"""
    simulate(work, main, kernels="*x64x*:60ms,*marked*:60ms,*:10ms", marked_algorithm=1)
    assert finding(work, "slowdown", words, severity="warning")["step"] == 12


@pytest.mark.parametrize(("shape", "when"), [("8, 16 + i", "1"), ("8 + i, 16", "i < 12")])
def test_searches_of_different_layers_or_during_warm_up(work, shape, when):
    simulate(work, SEARCH % (shape, when))
    silent(work, "repeated-autotune")


def test_a_program_that_asks_only_the_fallback_heuristic(work):
    source = "int cudnnBackendCreateDescriptor(int type, void **d) { *d = malloc(1); return 0; }"
    library = work.library("lib/libcudnn.so.9", source + "int cudnnBackendSetAttribute() { return 0; }")
    main = "void *d; int mode = atoi(argv[1]); cudnnBackendCreateDescriptor(4, &d);"
    main += "cudnnBackendSetAttribute(d, 200, 8, 1L, &mode);"
    work.compile("app", f"int main(int argc, char **argv) {{ {main} }}", library, RPATH)
    work.run("./app", "2")
    finding(work, "fallback-engine", "CUDNN_HEUR_MODE_FALLBACK", severity="note")
    work.run("./app", "0")
    silent(work, "fallback-engine")


def test_searches_that_cost_little(work):
    simulate(work, SEARCH % ("8 + i, 16", 1) + "usleep(300000)")
    silent(work, "repeated-autotune")


@pytest.mark.parametrize("until", [30, 3])
def test_compiling_in_every_step(work, until):
    library = work.library("libnvrtc.so.12", "int nvrtcCompileProgram() { return usleep(20000); }")
    compile_it = f'((int (*)())dlsym(dlopen("{library}", RTLD_NOW), "nvrtcCompileProgram"))(0L, 0, 0L)'
    simulate(work, f"for (int i = 0; i < 30; i++) {{ use(0); if (i < {until}) {compile_it}; }}")
    if until == 30:
        finding(work, "repeated-autotune", "Run-time compilation", severity="warning")
    else:
        silent(work, "repeated-autotune")


@pytest.mark.parametrize("until", [30, 3])
def test_a_compiler_in_python_that_runs_in_every_step(work, simulated, until):
    (work.path / "site-packages/triton").mkdir(parents=True)
    (work.path / "site-packages/triton/__init__.py").write_text(f"""import ctypes, time
cuda, p, f = ctypes.CDLL("{simulator.FOLDER}/libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(p), 0), cuda.cuCtxSetCurrent(p)
def run(is_new):
    if is_new:
        time.sleep(0.04), cuda.cuCtxSynchronize()
        cuda.cuModuleLoadData(ctypes.byref(p), b""), cuda.cuModuleGetFunction(ctypes.byref(f), p, b"step")
    cuda.cuLaunchKernel(f, 1, 1, 1, 32, 1, 1, 0, None, None, None), cuda.cuCtxSynchronize()""")
    (work.path / "job.py").write_text(f"import triton\nfor i in range(30):\n    triton.run(i < {until})")
    env = {"PYTHONPATH": work.path / "site-packages", "GPUSIM_KERNELS": "*:20ms"}
    assert work.run(sys.executable, "job.py", env=env).returncode == 0
    if until == 30:
        assert finding(work, "repeated-autotune", "Triton", "tl.constexpr", severity="warning")["site"]["line"] == 3
    else:
        silent(work, "repeated-autotune")


PRODUCTS = """cublasHandle_t blas; float one = 1; int type = %s, size = %d;
    cudaSetDevice(0); cudaMalloc(&buffer, 256 * MiB); cublasCreate(&blas); cublasSetMathMode(blas, %s);
    for (int i = 0; i < 10; i++)
        cublasGemmEx(blas, 1, 0, size, %d, 1024, &one, buffer, type, 1024, buffer, type, 1024, &one, buffer, type, size,
                     CUBLAS_COMPUTE_32F, -1), cudaDeviceSynchronize();"""


def multiply(work, dtype, size=1024, mode=0, tokens=1024, card="A:8.0"):
    main = PRODUCTS % (dtype, size, mode, tokens)
    simulate(work, main, before="#include <cublas_v2.h>\n", devices=card, kernels="*:30ms")


def test_fp32_products_and_their_fix(work):
    multiply(work, "CUDA_R_32F")
    finding(work, "no-tensor-cores", "CUBLAS_TF32_TENSOR_OP_MATH", severity="warning")
    multiply(work, "CUDA_R_32F", mode="CUBLAS_TF32_TENSOR_OP_MATH")
    silent(work)


def test_a_misaligned_size_and_its_fix(work):
    multiply(work, "CUDA_R_16F", size=1001)
    finding(work, "misaligned-shape", "from 1001 to 1008", severity="warning")
    multiply(work, "CUDA_R_16F", size=1008)
    silent(work)


@pytest.mark.parametrize("filters", [130, 136])
def test_a_misaligned_number_of_channels(work, filters):
    main = f"""cudnnCreate(&handle); describe(64, {filters}); cudnnSetTensor4dDescriptor(x, 1, 2, 64, 3, 32, 32);
        for (int i = 0; i < 10; i++) convolve(0), cudaDeviceSynchronize();"""
    simulate(work, main, kernels="*:30ms")
    if filters % 8:
        finding(work, "misaligned-shape", "fp16 convolutions", "from 130 to 136", severity="warning")
    else:
        silent(work)


@pytest.mark.parametrize(("batch", "is_leak"), [("1 + i * 37 % 61", True), ("1 + i", False)], ids=["random", "growing"])
def test_memory_that_grows_while_shapes_vary(work, batch, is_leak):
    main = f"""cudnnCreate(&handle); void *kept;
        for (int i = 0; i < 60; i++) describe({batch}, 16), convolve(0), cudaMalloc(&kept, 32 * MiB);"""
    simulate(work, main)
    assert ("memory-growth" in alarms(work)) == is_leak


@pytest.mark.parametrize("product", [{"dtype": "CUDA_R_32F", "card": "V:7.0"}, {"dtype": "CUDA_R_16F", "tokens": 1001}])
def test_products_that_could_be_no_faster(work, product):
    multiply(work, **product)
    silent(work)


def test_a_dead_context_is_not_idle(work):
    simulate(work, f"use(0); {PAUSE} return 1", status=1, fault="*step*")
    finding(work, "device-fault")


# In the first, the line that stalls also launches all the work, as one that a busy machine interrupts does.
STALLS = {
    "launching": "[(launch(), j == 99 and time.sleep(0.015)) for j in range(1500)]",
    "preparing": "time.sleep(0.06)\n    [launch() for j in range(1500)]",
}
LAUNCHING = """
import functools, time
module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuModuleLoadData(ctypes.byref(module), b"image"); cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"add")
launch = functools.partial(cuda.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
for i in range(20):
    %s
    cuda.cuCtxSynchronize()
"""


@pytest.mark.parametrize("name", STALLS)
def test_a_line_that_keeps_launching_does_not_starve_the_device(work, name):
    pythons.run(work, "3.12", LAUNCHING % STALLS[name])
    assert ("input-starved" in alarms(work)) == (name == "preparing")
