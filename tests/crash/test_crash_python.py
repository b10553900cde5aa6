"""The Python stack of a crash, on every CPython."""

from pathlib import Path

import crashing
import pytest
import pythons

SCRIPT = """import ctypes, faulthandler, sys, threading
runtime = ctypes.CDLL("./lib/libcudart.so.12")
class Model:
    def étape(self):
        runtime.cudaSetDevice(1)
def train():
    list(Model().étape() for _ in [0])
if sys.argv[1] == "faulthandler":
    faulthandler.enable()
if sys.argv[1] == "thread":
    threading.Thread(target=train).start()
elif sys.argv[1] == "native":
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, runtime.cudaSetDevice, 1) or libc.pthread_join(thread, None)
else:
    train()
"""
NAME = "模型 one.py"


def crash_in(work, version, mode):
    crashing.library(work)
    (work.path / NAME).write_text(SCRIPT, encoding="utf-8")
    done = work.run(pythons.path(version), NAME, mode, env={"LC_ALL": "C.UTF-8"})
    assert done.returncode == -11
    (crash,) = work.json("crash")
    stack = [(frame["line"], frame["function"]) for frame in crash["python"] if Path(frame["file"]).name == NAME]
    return done, crash, stack


@pytest.mark.parametrize("version", pythons.ALL)
def test_the_stack_of_each_version(work, version):
    inner = [(5, "étape"), (7, "<genexpr>"), (7, "train")]
    done, crash, stack = crash_in(work, version, "faulthandler")
    assert (stack, crash["python_thread"]) == ([*inner, (16, "<module>")], "crashed")
    assert "Fatal Python error: Segmentation fault" in done.stderr
    assert f"{NAME}:5, in étape." in work.gputrace("crash").stdout

    _, crash, stack = crash_in(work, version, "thread")
    assert (stack, crash["python_thread"]) == (inner, "crashed")

    _, crash, stack = crash_in(work, version, "native")
    assert (stack, crash["python_thread"]) == ([(14, "<module>")], "main")


def test_a_program_without_python_has_no_python_stack(work):
    crash = crashing.die(work, "int main() { cudaSetDevice(SEGV); }")
    assert (crash["python"], crash["python_thread"]) == ([], None)


@pytest.mark.parametrize("damage", ["*(volatile int *)0 = 0", "for (;;);"], ids=["faults", "hangs"])
def test_a_damaged_interpreter_costs_only_the_python_stack(work, damage):
    source = f"""
        int PyCode_Type, PyOS_FSPath; /* as in 3.6 */
        int Py_IsInitialized(void) {{ return 1; }}
        void *PyGILState_GetThisThreadState(void) {{ {damage}; }}
        int main() {{ cudaSetDevice(BUS); }}"""
    crash = crashing.die(work, source, "SIGBUS", flags=["-rdynamic"], timeout=10)
    assert (crash["python"], crashing.symbols(crash)[:2]) == ([], ["cudaSetDevice", "main"])
