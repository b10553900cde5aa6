"""Runs programs on the simulated GPU stack, and reads its reports. See docs/simulator.md."""

import json

from harness import BUILD, ROOT, fetched

FOLDER = BUILD / "sim"
WORKLOADS = ROOT / "tests/frameworks/workloads"
SONAMES = {"cuda": 1, "cudart": 12, "cublas": 12, "cublasLt": 12, "cudnn": 9, "cupti": 12, "nccl": 2}
# A framework finds its own libraries by RUNPATH or full path. Preloaded stand-ins with the same sonames come first.
PRELOAD = [FOLDER / f"lib{name}.so.{major}" for name, major in SONAMES.items()]
WITH_NVML = {"LD_LIBRARY_PATH": FOLDER / "nvml"}


def flags(*libraries):
    """Compiler flags for NVIDIA's headers and the stand-ins: `flags("cudart", "cudnn")`."""
    return [
        f"-isystem{fetched('cuda12')}/include",
        f"-idirafter{fetched('cuda13')}/include",
        f"-L{FOLDER}",
        f"-Wl,--disable-new-dtags,-rpath,{FOLDER}",
        *(f"-l{library}" for library in libraries),
    ]


def settings(work, **values):
    """The environment that sends reports to `work`. `kernels="*:5us"` sets GPUSIM_KERNELS, and so on."""
    return {"GPUSIM_REPORT_DIR": work.path / "reports"} | {f"GPUSIM_{name.upper()}": values[name] for name in values}


def pytorch(work, *arguments, env=None, **values):
    """The command and the options that run a workload: `work.run(*command, **options)`."""
    script, *rest = map(str, arguments)
    command = [fetched("torch") / "bin/python", *([script] if script.startswith("-") else [WORKLOADS / script]), *rest]
    return command, {"preload": PRELOAD, "env": settings(work, **values) | (env or {}), "timeout": 600}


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
