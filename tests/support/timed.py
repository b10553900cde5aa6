"""Programs that give the simulated devices work, and what the reader then says of it."""

import pytest
import simulator
from harness import fetched

SOURCES = {"cupti": "cupti", "events": "event"}  # GPUTRACE_TIMING, and the source that figures then carry.
DURATIONS = {"slow": 3_000_000, "medium": 250_000, "quick": 4_000}
PLANTED = ",".join(f"*{name}*:{ns}ns" for name, ns in DURATIONS.items())

COMMON = r"""
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cublas_v2.h>
#include <cupti.h>
#define OK(call) do { long got = (long)(call); \
    if (got) { fprintf(stderr, "line %d: %s gave %ld\n", __LINE__, #call, got); exit(1); } } while (0)
CUfunction named(const char *name) {
    CUmodule module; CUfunction function;
    OK(cuModuleLoadData(&module, "")); OK(cuModuleGetFunction(&function, module, name));
    return function;
}
void launch(const char *name, CUstream on) { OK(cuLaunchKernel(named(name), 8, 2, 1, 32, 1, 1, 0, on, 0, 0)); }
CUstream new_stream(void) { CUstream made; OK(cuStreamCreate(&made, CU_STREAM_NON_BLOCKING)); return made; }
void on_threads(long count, void *(*function)(void *)) {
    pthread_t threads[16];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], 0, function, (void *)i);
    for (long i = 0; i < count; i++) pthread_join(threads[i], 0);
}
void __cudaRegisterFunction(void **, const char *, char *, const char *, int, void *, void *, void *, void *, int *);
const void *registered(const char *name) {
    char *stub = malloc(1);
    __cudaRegisterFunction(0, stub, (char *)name, name, -1, 0, 0, 0, 0, 0);
    return stub;
}
"""

# A program with a profiler of its own, which prints the name of each kernel.
RIVAL = r"""
void request(uint8_t **buffer, size_t *size, size_t *limit) { *buffer = malloc(*size = 1 << 20); *limit = 0; }
void complete(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {
    for (CUpti_Activity *record = 0; cuptiActivityGetNextRecord(buffer, used, &record) == 0;)
        puts(((CUpti_ActivityKernel9 *)record)->name);
}
void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {}
void profile(void) {
    CUpti_SubscriberHandle subscriber;
    OK(cuptiActivityRegisterCallbacks(request, complete)); OK(cuptiSubscribe(&subscriber, ignore, 0));
    OK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    launch("medium", 0); OK(cuCtxSynchronize()); OK(cuptiActivityFlushAll(0));
}"""


def build(work, main, before="", libraries=(), opens_device=True):
    opening = "OK(cudaFree(0));" if opens_device else ""
    source = f"{COMMON}{before}\nint main(int argc, char **argv) {{ {opening} {main}; return 0; }}"
    work.compile("app", source, *simulator.flags("cuda", "cudart", *libraries))


def run(work, timing, *arguments, env=None, status=0, **settings):
    """Checks that the shim broke none of the simulator's rules."""
    environment = simulator.settings(work, **{"kernels": PLANTED} | settings) | {"GPUTRACE_TIMING": timing}
    done = work.run("./app", *arguments, env=environment | (env or {}), timeout=30)
    assert done.returncode == status, done.stdout + done.stderr
    assert simulator.violations(work) == []
    return done


def kernels(work):
    return {row["name"]: row for row in work.json("kernels")}


def figures(work):
    """Launches, timed launches and device time, by name."""
    return {name: (row["launches"], row["timed_launches"], row["device_ns"]) for name, row in kernels(work).items()}


def as_timed(timing, ns, launches=1):
    """CUPTI gives a planted time exactly. A pair of events is off by a little, and by more if the host is held up."""
    return ns if timing in ("auto", "cupti") else pytest.approx(ns, abs=1000 * launches + 100_000)


def planted(timing, **launches):
    return {name: (count, count, as_timed(timing, count * DURATIONS[name], count)) for name, count in launches.items()}


def simulated_figures(work):
    """The simulator's own count of launches and device time, by mangled name."""
    totals = {}
    for row in simulator.report(work)["kernels"]:
        launches, device_ns = totals.get(row["name"], (0, 0))
        totals[row["name"]] = (launches + row["launches"], device_ns + row["device_ns"])
    return totals


def summary(work):
    (result,) = work.json("summary")
    return result


def sources(work):
    return [(choice["source"], choice["reason"]) for choice in summary(work)["timing"]["sources"]]


def nvcc():
    return fetched("nvcc") / "site-packages/nvidia/cu13/bin/nvcc"


def compile_cuda(work, output, source, *flags):
    """Compiles with the real nvcc, and links its launch stubs to the simulated runtime."""
    done = work.run(nvcc(), "-c", source, "-o", f"{output}.o", *flags, traced=False)
    assert done.returncode == 0, done.stderr
    return work.compile(output, work.path / f"{output}.o", *simulator.flags("cudart"), language="c++")


def driver_offset(work, function):
    """Where a function lies in the simulated driver, in hexadecimal: a call by that route escapes the shim."""
    symbols = work.run("nm", "-D", simulator.FOLDER / "libcuda.so.1", traced=False).stdout.splitlines()
    return next(line.split()[0] for line in symbols if line.endswith(f" {function}"))
