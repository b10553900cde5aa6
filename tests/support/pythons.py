"""The pinned builds of CPython, and scripts that call the simulated driver from them."""

import pins
import simulator
from harness import fetched

ALL = list(pins.PYTHONS)
WITH_SITES = [version for version in ALL if version not in ("3.6", "3.7")]

# One line, so that a script's own lines keep their numbers.
OPENING = (
    f"import ctypes, sys; cuda = ctypes.CDLL('{simulator.FOLDER}/libcuda.so.1'); context = ctypes.c_void_p(); "
    "cuda.cuInit(0); cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0); cuda.cuCtxSetCurrent(context)"
)


def path(version):
    return fetched(f"python{version}") / "bin/python3"


def run(work, version, script, *arguments, env=None):
    """Runs `script` as job.py. It must succeed and say nothing on standard error."""
    simulator.require()
    (work.path / "job.py").write_text(OPENING + script, encoding="utf-8")
    done = work.run(path(version), "job.py", *map(str, arguments), env={"LC_ALL": "C.UTF-8"} | (env or {}))
    assert (done.returncode, done.stderr) == (0, ""), (done.returncode, done.stderr)
    return done
