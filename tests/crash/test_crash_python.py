"""The Python stack of a crash, on every CPython that this machine has."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import crashing
import pytest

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


@functools.cache
def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    for path in filter(None, candidates):
        if subprocess.run([path, "-c", "import ctypes"], capture_output=True).returncode == 0:
            return path
    return None


def crash_in(work, version, mode):
    if not interpreter(version):
        pytest.skip(f"CPython {version} is neither on PATH nor under pyenv")
    crashing.library(work)
    (work.path / NAME).write_text(SCRIPT, encoding="utf-8")
    done = work.run(interpreter(version), NAME, mode, env={"LC_ALL": "C.UTF-8"})
    assert done.returncode == -11
    (crash,) = work.json("crash")
    stack = [(frame["line"], frame["function"]) for frame in crash["python"] if Path(frame["file"]).name == NAME]
    return done, crash, stack


@pytest.mark.parametrize("version", [f"3.{minor}" for minor in range(6, 14)])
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
        int Py_IsInitialized(void) {{ return 1; }}
        void *PyGILState_GetThisThreadState(void) {{ {damage}; }}
        int main() {{ cudaSetDevice(BUS); }}"""
    crash = crashing.die(work, source, "SIGBUS", flags=["-rdynamic"], timeout=10)
    assert (crash["python"], crashing.symbols(crash)[:2]) == ([], ["cudaSetDevice", "main"])
