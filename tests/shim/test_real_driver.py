"""NVIDIA's own user-mode drivers, as far as they go without a device."""

import re
from pathlib import Path

import pytest
import timed
from diagnosing import alarms, finding
from harness import Workspace, fetched, real_stack, without_a_driver

pytestmark = without_a_driver
each_driver = pytest.mark.parametrize("major", [12, 13])
VERSIONS = {12: 12090, 13: 13020}
NOT_INITIALISED, NO_DEVICE = 3, 100

OPENING = r"""#include <cuda.h>
#define SHOW(call) printf("%s = %d\n", #call, call)
int main() { int number = 0; CUcontext context; CUdeviceptr memory; CUstream stream; void *found;
"""
# Each of these makes the tracer want something of the driver: a context, a device, free memory or a kernel's name.
FAILURES = """SHOW(cuDriverGetVersion(NULL)); SHOW(cuDeviceGetCount(&number)); SHOW(cuInit(7)); SHOW(cuInit(0));
    SHOW(cuDevicePrimaryCtxRetain(&context, 0)); SHOW(cuMemAlloc(&memory, 8)); SHOW(cuStreamCreate(&stream, 0));
    SHOW(cuLaunchKernel((CUfunction)8, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)); SHOW(cuCtxSynchronize());"""


def driver(major: int) -> Path:
    return fetched(f"driver{major}") / "cuda-compat"


def build(work: Workspace, major: int, main: str) -> None:
    flags = [f"-isystem{fetched('cuda12')}/include", driver(major) / "libcuda.so.1", f"-Wl,-rpath,{driver(major)}"]
    work.compile("app", f"{OPENING}{main}; return 0; }}", *flags)


def messages(log: str) -> list[str]:
    """The lines of the driver's log, without their times and threads."""
    return re.findall(r"\[CUDA\]\[\w\] (.*)", log)


@each_driver
def test_calls_return_what_they_do_untraced_and_are_recorded(work: Workspace, major: int) -> None:
    build(work, major, FAILURES)
    done = work.run_both_ways()
    assert done.stderr == ""
    returned = [(name, int(status)) for name, status in re.findall(r"(\w+)\(.* = (\d+)", done.stdout)]
    assert ("cuInit", NO_DEVICE) in returned and ("cuLaunchKernel", NOT_INITIALISED) in returned
    assert [(call["function"].removesuffix("_v2"), call["status"]) for call in work.json("calls")] == returned


@each_driver
@pytest.mark.parametrize("timing", ["auto", "events"])
def test_the_log_holds_only_the_programs_own_failures(work: Workspace, major: int, timing: str) -> None:
    dump = """static char log[25600]; size_t size = sizeof log;
        cuLogsDumpToMemory(&since, log, &size, 0), puts(log)"""
    build(work, major, f"CUlogIterator since; cuLogsCurrent(&since, 0); {FAILURES} {dump}")
    env = {"CUDA_LOG_FILE": "stderr", "GPUTRACE_TIMING": timing}
    plain, traced = work.run(env=env, traced=False), work.run(env=env)
    expected = messages(plain.stdout)
    assert "Returning 100 (CUDA_ERROR_NO_DEVICE) from cuInit" in expected
    assert messages(traced.stdout) == messages(traced.stderr) == expected


@each_driver
def test_a_failures_reason_is_its_own(work: Workspace, major: int) -> None:
    build(work, major, FAILURES)
    work.run()
    reasons = {(call["function"], call["status"]): call["reason"] for call in work.json("calls")}
    assert "from cuInit" in reasons["cuInit", NO_DEVICE] and "INVALID_VALUE" not in reasons["cuInit", NO_DEVICE]
    assert "cuDriverGetVersion" not in reasons["cuInit", 1]
    if major == 13:
        assert "Invalid flags" in reasons["cuInit", 1]
    # These drivers do not log that they are uninitialised, so there is nothing to quote.
    assert {reason for (_, status), reason in reasons.items() if status == NOT_INITIALISED} == {None}


@each_driver
def test_what_a_look_up_finds_is_traced(work: Workspace, major: int) -> None:
    main = """SHOW(cuGetProcAddress("cuNoSuchFunction", &found, 12000, 0, NULL)); SHOW(found == NULL);
        SHOW(cuGetProcAddress("cuDriverGetVersion", &found, 12000, 0, NULL));
        ((int (*)(int *))found)(&number); SHOW(number);
        SHOW(cuGetProcAddress("cuMemcpyAsync", &found, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
        SHOW(((int (*)(long, long, long, long))found)(8, 16, 4, 0))"""
    build(work, major, main)
    assert f"number = {VERSIONS[major]}" in work.run_both_ways().stdout
    (asked,), (copied,) = work.calls("cuDriverGetVersion"), work.calls("cuMemcpyAsync*")
    assert asked["args"]["driverVersion"] == VERSIONS[major]
    assert (copied["status"], copied["args"]["ByteCount"]) == (NOT_INITIALISED, 4)


@pytest.mark.parametrize(("stack", "major"), [("cuda11", 12), ("cuda12", 12), ("cuda12", 13), ("cuda13", 13)])
def test_a_shared_runtime_finds_no_device(work: Workspace, stack: str, major: int) -> None:
    work.compile("app", "int main() { return cudaFree(NULL); }", *real_stack(stack, "cudart"))
    env = {"LD_LIBRARY_PATH": driver(major), "CUDA_LOG_FILE": "stderr"}
    traced = work.run_both_ways(env=env, status=NO_DEVICE)
    assert messages(traced.stderr) == messages(work.run(env=env, traced=False).stderr) != []
    assert [(call["status"], call["depth"]) for call in work.calls("cuInit")] == [(NO_DEVICE, 1)]
    finding(work, "no-device")


@pytest.mark.parametrize(("major", "status"), [(12, 35), (13, NO_DEVICE)])
def test_a_program_of_nvcc_13_with_its_static_runtime(work: Workspace, major: int, status: int) -> None:
    source = "__global__ void step() {}\nint main() { step<<<1, 1>>>(); return cudaDeviceSynchronize(); }"
    (work.path / "app.cu").write_text(source)
    built = work.run(timed.nvcc(), "app.cu", "-o", "app", f"-L{timed.nvcc().parents[1]}/lib", traced=False)
    assert built.returncode == 0, built.stderr
    work.run_both_ways(env={"LD_LIBRARY_PATH": driver(major)}, status=status)
    assert not any(row["name"].startswith("libcudart") for row in work.json("libs"))
    if major == 12:
        finding(work, "driver-too-old", "12.9", "CUDA 13.0", "580")
    else:
        assert alarms(work) == ["no-device", "gpu-unused"]
