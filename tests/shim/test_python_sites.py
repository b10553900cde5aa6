"""The Python stacks of calls, held against the interpreter's own, on every CPython."""

import ast

import pytest
import pythons

# Each probe is a call whose size is its number. Python takes its own stack on the same line.
PROBE = """
import itertools, os, threading, traceback
cuda.cuMemAlloc_v2.argtypes = ctypes.c_void_p, ctypes.c_size_t
class Probe:
    numbers, lock = itertools.count(1), threading.Lock()
    # What it needs is bound early, since modules are emptied at shutdown.
    def __call__(self, cuda=cuda, context=context, frame=sys._getframe, write=os.write,
                 buffer=ctypes.byref(ctypes.c_void_p())):
        with self.lock:
            number = self.numbers.__next__()
        cuda.cuCtxSetCurrent(context)
        cuda.cuMemAlloc_v2(buffer, number); stack = self.extract(frame())
        write(1, f"{[number, stack]!a}\\n".encode())
    def extract(self, frame):
        return [(each.filename, each.lineno, each.name) for each in reversed(traceback.extract_stack(frame))]
probe = Probe()
"""

EVERYTHING = """
import asyncio, contextlib
probe()

def numbers():
    for _ in range(2):
        yield probe()
def delegate():
    yield from numbers()
list(delegate())
[probe() for _ in range(2)], list(probe() for _ in range(2)), sorted([1], key=lambda _: probe())

async def leaf():
    await asyncio.sleep(0)
    probe()
    yield
async def task():
    async for _ in leaf():
        probe()
async def tasks():
    await asyncio.gather(task(), task())
asyncio.run(tasks())

@contextlib.contextmanager
def guarded():
    try:
        yield
    except ValueError:
        probe()
    finally:
        probe()
with guarded():
    raise ValueError

class Layer:
    probe()
    def __init__(self, wanted):
        wanted and probe()
    @property
    def 重み(self):
        return max(
            0,
            probe() or 1,
        )
def warm():
    for step in range(5000):  # The interpreter specializes what it runs often.
        layer = Layer(step % 2499 == 0)
    layer.重み
warm()

def recurse(depth):
    return recurse(depth - 1) if depth else probe()
recurse(100), recurse(800)

together = threading.Barrier(4)
def in_thread(depth):
    together.wait()
    for _ in range(20):
        recurse(depth)
    warm()
threads = [threading.Thread(target=in_thread, args=[depth]) for depth in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]

for name in "<string>", "é.py", "模型.py", "🚀.py":
    exec(compile("x = 1\\n" * 700 + "\\n" * 300 + "probe()", name, "exec"))

# Each piece of code takes the address of the last.
for index in range(30):
    exec(compile("probe()", f"<cell {index}>", "exec"))
for index in range(30):
    exec("\\n" * index + "def made(): probe()\\nmade()", {"probe": probe})
for index in range(30):
    exec(compile("recurse(20)", f"<cell {index}>", "exec"))

sys.settrace(lambda frame, *_: sys.gettrace())
recurse(2)
sys.settrace(None)
"""

SHUTDOWN = """
import atexit, time
class Late(Probe):
    def extract(self, frame):  # The traceback module is gone by now.
        code = frame and frame.f_code
        return [(code.co_filename, frame.f_lineno, code.co_name), *self.extract(frame.f_back)] if frame else []
    def __del__(self):
        self()
space = {"wait": cuda.cuCtxSynchronize}  # A thread that held this module would keep it from being cleared.
exec("def spin():\\n while True: wait()", space)
for _ in range(2):
    threading.Thread(target=space["spin"], daemon=True).start()
atexit.register(lambda: probe())
late = Late()
time.sleep(0.02)
"""
MOST_FRAMES = 128


def frames(call):
    return [(frame["file"], frame["line"], frame["function"]) for frame in call.get("stack") or []]


def check_probes(work, done, count):
    expected = {number: stack[:MOST_FRAMES] for number, stack in map(ast.literal_eval, done.stdout.splitlines())}
    found = {call["args"]["bytesize"]: frames(call) for call in work.calls("cuMemAlloc_v2")}
    assert len(expected) == len(found) == count
    for number, stack in expected.items():
        assert found[number] == stack


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_stacks_are_the_interpreters_own(work, version):
    check_probes(work, pythons.run(work, version, PROBE + EVERYTHING), 212)


@pytest.mark.parametrize("version", pythons.WITH_SITES)
def test_stacks_while_the_interpreter_shuts_down(work, version):
    check_probes(work, pythons.run(work, version, PROBE + SHUTDOWN), 2)


def test_a_forked_child_numbers_its_own_stacks(work):
    script = """
import os
def fail():
    cuda.cuDeviceGet(ctypes.byref(ctypes.c_int()), 99)
for turn in range(2):
    if turn and os.fork():
        os.wait()
        break
    fail()
"""
    pythons.run(work, "3.11", script)
    assert [[line for _, line, _ in frames(call)] for call in work.calls("cuDeviceGet")] == [[4, 9]] * 2


@pytest.mark.parametrize("version", ["3.13", "3.14t", "3.15"])
def test_a_sub_interpreter_has_its_own_stack(work, version):
    inner = pythons.OPENING + "\n\ncuda.cuCtxSynchronize()"
    script = f"""
import _interpreters
other = _interpreters.create()
assert not _interpreters.run_string(other, {inner!r})
_interpreters.destroy(other)
cuda.cuCtxSynchronize()
"""
    pythons.run(work, version, script)
    assert [[line for _, line, _ in frames(call)] for call in work.calls("cuCtxSynchronize")] == [[3], [6]]


@pytest.mark.parametrize(
    ("file", "label"),
    [
        ("<ipython-input-7-0123456789ab>", "cell 7:2"),
        ("/tmp/ipykernel_4242/3141592653.py", "cell #31415:2"),
        ("/venv/lib/python3.12/site-packages/tool/core.py", "job.py:2"),
        ("/tmp/torchinductor_ada/xy/cxy123.py", "job.py:2"),
        ("<eval_with_key>.3", "job.py:2"),
    ],
)
def test_cells_are_the_users_and_generated_code_is_not(work, file, label):
    code = "\ncuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(512))"
    pythons.run(work, "3.12", f"\nexec(compile({code!r}, {file!r}, 'exec'))")
    assert [row["label"] for row in work.json("lines") if row["allocated_bytes"]] == [label]


def test_a_function_that_a_package_makes_from_text_is_not_the_users(work):
    made = "def launcher(): cuda.cuMemAlloc_v2(ctypes.byref(context), ctypes.c_size_t(512))"
    package = f"exec({made!r})\nlauncher()"
    pythons.run(work, "3.12", f"\nexec(compile({package!r}, '/venv/site-packages/tool.py', 'exec'))")
    assert [row["label"] for row in work.json("lines") if row["allocated_bytes"]] == ["job.py:2"]


LAUNCHES = """
module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuModuleLoadData(ctypes.byref(module), b"")
def launch(count, name=b"step"):
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name)
    for i in range(count):
        cuda.cuLaunchKernel(kernel, 1 + i * i % 9973, 1, 1, 32, 1, 1, 0, None, None, None)
"""
SMALL_CAP = {"GPUTRACE_MAX_SIZE": "1M", "GPUTRACE_TIMING": "off"}


def test_stacks_survive_a_small_cap(work):
    script = """launch(30000)
cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 20))
launch(70000)
"""
    pythons.run(work, "3.12", LAUNCHES + script, env=SMALL_CAP)
    assert work.json("summary")[0]["dropped_calls"] > 30000
    rows = {row["line"]: row for row in work.json("lines")}
    assert (rows[7]["launches"], rows[9]["live_bytes"]) == (100000, 1 << 20)


def test_endless_stacks_leave_room_for_the_names_of_kernels(work):
    script = """for index in range(3000):
    exec(compile("launch(1)", f"/made/by/a/program/{index}.py", "exec"))
launch(1, b"late" * 100)
"""
    pythons.run(work, "3.12", LAUNCHES + script, env=SMALL_CAP)
    assert {row["name"]: row["launches"] for row in work.json("kernels")} == {"step": 3000, "late" * 100: 1}
    assert {row["line"]: row["launches"] for row in work.json("lines")}[7] == 3001
