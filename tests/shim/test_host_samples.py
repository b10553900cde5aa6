"""The thread that samples Python between calls, and interpreters that it must not harm."""

import os
import subprocess
from collections import Counter

import pytest
import pythons
import simulator
import timed

BUSY = """
import threading, time
def allocate():
    cuda.cuCtxSetCurrent(context)
    cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 + int(sys._getframe(1).f_code.co_filename)))
def recurse(depth, then):
    return sum(recurse(depth - 1, then) for _ in [0]) if depth else then() or 0
def churn(start, calls):
    for index in range(start, start + 400):
        space = {"allocate": allocate, "wanted": calls and index == start, "recurse": recurse}
        exec(compile("def made(): wanted and allocate()\\nrecurse(9, made)", str(index), "exec"), space)
        litter = [bytes([index % 256]) * size for size in range(0, 900, 37)]
    recurse(200, lambda: time.sleep(0.001))
threading.stack_size(16 << 20)
for turn in range(20):
    threads = [threading.Thread(target=churn, args=[1000 * turn, not index]) for index in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    churn(1000 * turn + 500, True)
"""


def host_ns(work):
    return {row["line"]: row["host_ns"] for row in work.json("lines") if row["host_ns"]}


@pytest.mark.parametrize("version", ["3.8", "3.10", "3.11", "3.12", "3.13t", "3.14t", "3.15"])
def test_a_busy_interpreter_is_sampled_without_harm(work, version):
    pythons.run(work, version, BUSY)
    calls = work.calls("cuMemAlloc_v2")
    assert [call["stack"][1]["file"] for call in calls] == [str(call["args"]["bytesize"] - 1) for call in calls]
    assert len(calls) == 40 and host_ns(work)


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_a_pause_is_at_its_line_after_the_last_caller_has_ended(work, version):
    script = """
import threading, time
cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(512))
time.sleep(0.15)
helper = threading.Thread(target=lambda: cuda.cuCtxSynchronize()); helper.start(); helper.join()
time.sleep(0.15)
"""
    pythons.run(work, version, script)
    found = host_ns(work)
    assert found[4] > 50e6 and found[6] > 50e6


def test_python_that_is_never_twice_in_one_place_is_at_the_line_that_stays(work):
    script = """
import random, time
def wander(depth):
    if depth and random.random() < 0.5: return wander(depth - 1)
    elif depth: return wander(depth - 1)
def walk():
    while time.time() < end: wander(40)
cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(512))
end = time.time() + 0.6
walk()
"""
    pythons.run(work, "3.12", script)
    assert sum(host_ns(work).values()) > 300e6


# The exports of CPython 3.9, and one frame at fake.py:7.
FAKE = r"""
char PyCode_Type, PyOS_FSPath, PyContext_New, PyConfig_Clear, PyFrame_GetBack;
void **fake_state;
static struct string { long head[2], length, hash, state, wide; char text[8]; }
    name = {{0}, 4, 0, 0x64, 0, "main"}, file = {{0}, 7, 0, 0x64, 0, "fake.py"}, no_lines;
static void *code[16] = {[1] = &PyCode_Type, [5] = (void *)7, [13] = &file, &name, &no_lines};
static void *frame[16] = {[4] = code};
__attribute__((constructor)) static void make_state(void) {
    fake_state = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fake_state[3] = frame;
}
int Py_IsInitialized(void) { return 1; }
void *PyGILState_GetThisThreadState(void) { return fake_state; }
"""
ALLOCATE = "void *buffer; OK(cudaMalloc(&buffer, 512));"
LOSE_STATE = ALLOCATE + "mprotect(fake_state, 4096, PROT_NONE);"


def run_fake(work, main, before=FAKE):
    source = f"{timed.COMMON}{before}\nint main() {{ {main}; return 0; }}"
    work.compile("app", source, "-rdynamic", "-lm", *simulator.flags("cuda", "cudart"))
    work.run_both_ways(timeout=30)
    return [(call.get("site") or {}).get("file") for call in work.calls("cudaMalloc")]


def test_a_lost_state_does_not_reach_a_program_that_keeps_changing_its_handler(work):
    main = "for (int i = 0; i < 150000; i++) signal(SIGSEGV, i % 2 ? SIG_DFL : _exit)"
    assert run_fake(work, LOSE_STATE + main) == ["fake.py"]


def test_a_lost_state_leaves_the_callers_floating_point_mode(work):
    main = "fesetround(FE_UPWARD); OK(cudaMalloc(&buffer, 512)); OK(fegetround() != FE_UPWARD)"
    assert run_fake(work, LOSE_STATE + main, "#include <fenv.h>" + FAKE) == ["fake.py", None]


def test_an_interpreter_may_be_unloaded(work):
    work.library("libpython.so", FAKE)
    main = f"""void *python = dlopen("./libpython.so", RTLD_NOW); {ALLOCATE} usleep(20000);
        void *page = (void *)((uintptr_t)dlsym(python, "Py_IsInitialized") & -(uintptr_t)getpagesize());
        /* As in the middle of dlclose. */
        mprotect(page, 1, PROT_NONE); usleep(30000); mprotect(page, 1, PROT_READ | PROT_EXEC);
        dlclose(python); usleep(30000); OK(cudaMalloc(&buffer, 512))"""
    assert run_fake(work, main, "") == ["fake.py", str(work.path / "app.c")]


@pytest.mark.parametrize(
    "exports",
    ["long Py_Version = 0x036300f0;", "long Py_Version = 0x030d00f0; char _PyRuntime[64];", "int _Py_PrintReferences;"],
    ids=["newer", "without offsets", "with larger objects"],
)
def test_an_interpreter_that_is_not_known_is_left_alone(work, exports):
    python = FAKE.replace("return fake_state", "abort()") + exports
    assert run_fake(work, ALLOCATE + "usleep(30000)", python) == [None]


def test_a_program_that_only_links_python_has_its_own_lines(work):
    python = FAKE.replace("return fake_state", "return 0").replace("return 1", "return 0")
    assert run_fake(work, ALLOCATE, python) == [str(work.path / "app.c")]


def test_the_sampler_ends_with_the_last_thread_and_needs_no_descriptor_to_tell(work):
    main = """dlopen("libgcc_s.so.1", RTLD_NOW); /* which pthread_exit needs */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 1024}); pthread_exit(0)"""
    assert run_fake(work, ALLOCATE + main, "#include <sys/resource.h>" + FAKE) == ["fake.py"]


@pytest.mark.parametrize("obstacle", ["while (dup(0) >= 0) continue", 'OK(chroot("empty"))'])
def test_the_sampler_needs_none_of_the_programs_descriptors(work, obstacle):
    """It finds a new stack while none is free, or while only the one that was kept leads to the trace."""
    if "chroot" in obstacle and os.geteuid():
        pytest.skip("only root can do this")
    (work.path / "empty").mkdir()
    main = f"""{ALLOCATE} usleep(300000); setrlimit(RLIMIT_NOFILE, &(struct rlimit){{64, 64}}); {obstacle};
        static void *other[16]; memcpy(other, code, sizeof other); other[5] = (void *)9; frame[4] = other;
        usleep(700000); close(10), close(11)"""
    source = f"#include <sys/resource.h>\n{timed.COMMON}{FAKE}\nint main() {{ {main}; return 0; }}"
    work.compile("app", source, "-rdynamic", *simulator.flags("cuda", "cudart"))
    assert work.run_both_ways(env={"GPUTRACE_NVML": 0}).stderr == ""
    assert 9 in host_ns(work)


STEPS = """
import gc, os, time
module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuModuleLoadData(ctypes.byref(module), b"image"); cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"add")
def spin():
    end = time.process_time() + 0.03
    while time.process_time() < end:
        pass
%s
for i in range(12):
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None); cuda.cuCtxSynchronize()
    %s
"""


def shares(work):
    found = Counter()
    for row in work.json("time"):
        found[row["part"]] += row["share"]
    return found


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_a_collection_is_told_from_other_work(work, version):
    pythons.run(work, version, STEPS % ("heap = [[] for _ in range(1000000)]", "gc.collect(), time.sleep(0.03)"))
    found = shares(work)
    assert found["garbage-collection"] > 0.05 and found["host"] > 0.05, found


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this kernel keeps no figures of delays")
def test_a_thread_without_a_core_is_not_blamed_on_its_line(work):
    core = min(os.sched_getaffinity(0))
    rivals = [subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) for _ in range(3)]
    try:
        pythons.run(work, "3.12", STEPS % (f"os.sched_setaffinity(0, [{core}])", "spin()"))
    finally:
        for rival in rivals:
            rival.kill(), rival.wait()
    rows = work.json("time")
    assert sum(row["time_ns"] for row in rows if row["part"] == "host") == pytest.approx(11 * 30e6, rel=0.3)
    assert shares(work)["descheduled"] > 0.6
    assert ("note", "cpu-starved") in [(each["severity"], each["id"]) for each in work.json("diagnose")]
    assert "The machine was busy" in work.gputrace("diagnose").stdout
