"""Runs programs on the simulated GPU stack, and reads its reports. See docs/simulator.md."""

import fcntl
import functools
import json
import os
import subprocess

from harness import BUILD, ROOT, SCOPE, fetched

FOLDER = BUILD / "sim"
WORKLOADS = ROOT / "tests/frameworks/workloads"
FOLDERS = {12: FOLDER, 13: FOLDER / "13"}  # A whole set of libraries for each CUDA major.
WITH_NVML = {"LD_LIBRARY_PATH": FOLDER / "nvml"}
MAJORS = {"torch": 12, "torch-newest": 13, "frameworks": 12, "onnxruntime": 13}  # Of environments in pins.py.


def libraries(major):
    """A framework finds its own by RUNPATH or full path. Preloaded stand-ins with the same sonames come first."""
    sonames = {"cuda": 1, "cudart": major, "cublas": major, "cublasLt": major, "cudnn": 9, "cupti": major, "nccl": 2}
    return [FOLDERS[major] / f"lib{name}.so.{number}" for name, number in sonames.items()]


PRELOAD = libraries(12)


@functools.cache
def require() -> None:
    """A test that uses neither `flags` nor `settings` calls this, or has the fixture `simulated`."""
    fetched("cuda12"), fetched("cuda13")
    if SCOPE == "chosen":
        with (BUILD / "sim.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            make = ["make", "-s", f"-j{os.cpu_count()}", "-C", ROOT, f"BUILD={BUILD}", "sim"]
            subprocess.run(make, env=os.environ | {"MAKEFLAGS": ""}, check=True)


def flags(*names, major=12):
    """Compiler flags for NVIDIA's headers and the stand-ins: `flags("cudart", "cudnn")`."""
    require()
    return [
        f"-isystem{fetched(f'cuda{major}')}/include",
        f"-idirafter{fetched('cuda13')}/include",
        f"-L{FOLDERS[major]}",
        f"-Wl,--disable-new-dtags,-rpath,{FOLDERS[major]}",
        *(f"-l{name}" for name in names),
    ]


def settings(work, **values):
    """The environment that sends reports to `work`. `kernels="*:5us"` sets GPUSIM_KERNELS, and so on."""
    require()
    return {"GPUSIM_REPORT_DIR": work.path / "reports"} | {f"GPUSIM_{name.upper()}": values[name] for name in values}


def workload(work, using, *arguments, env=None, **values):
    """The command and the options that run a workload in one of MAJORS: `work.run(*command, **options)`."""
    script, *rest = map(str, arguments)
    command = [fetched(using) / "bin/python", *([script] if script.startswith("-") else [WORKLOADS / script]), *rest]
    environment = settings(work, **values) | ({} if using == "torch" else WITH_NVML) | (env or {})
    return command, {"preload": libraries(MAJORS[using]), "env": environment, "timeout": 600}


def pytorch(work, *arguments, **options):
    return workload(work, "torch", *arguments, **options)


def run_pytorch(work, *arguments, traced=True, env=None, **values):
    """Runs a workload that must succeed: `run_pytorch(work, "train.py", "--steps", 3, devices="A,B")`."""
    command, options = pytorch(work, *arguments, env=env, **values)
    done = work.run(*command, traced=traced, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def reports(work):
    """The report of every process so far, oldest first."""
    files = sorted((work.path / "reports").glob("*.json"), key=lambda file: file.stat().st_mtime_ns)
    return [json.loads(file.read_text()) for file in files]


def report(work):
    """The report of the process that ended last."""
    return reports(work)[-1]


def violations(work):
    """The names of the rules that any process broke."""
    return [violation["rule"] for each in reports(work) for violation in each["violations"]]
