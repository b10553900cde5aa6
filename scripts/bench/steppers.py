"""Processes on the simulator that train a few steps whenever they are told to."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fetch import fetch

from .measure import BUILD, ROOT, SHIM, Bench

STAND_INS = " ".join(str(library) for library in sorted((BUILD / "sim").glob("lib*.so.*")))
WORKLOADS = ROOT / "tests/frameworks/workloads"
PLAIN = {"LD_PRELOAD": STAND_INS}
TRACED = {"LD_PRELOAD": f"{SHIM} {STAND_INS}"}
SETTINGS = {
    "plain": PLAIN,
    "plain again": PLAIN,
    "profiler": PLAIN,
    "stacks": PLAIN,
    "timing off": TRACED | {"GPUTRACE_TIMING": "off"},
    "no hooks": TRACED | {"GPUTRACE_TIMING": "off", "GPUTRACE_FRAMEWORKS": "0"},
    "work": TRACED | {"GPUTRACE_TIMING": "off", "GPUTRACE_FRAMEWORKS": "0", "GPUTRACE_RECORD": "work"},
    "sampled": TRACED | {"GPUTRACE_TIMING": "sampled"},
    "default": TRACED,
    "timing alone": TRACED | {"GPUTRACE_FRAMEWORKS": "0"},
    "always cupti": TRACED | {"GPUTRACE_FRAMEWORKS": "0", "GPUTRACE_TIMING": "cupti"},
}
PEERS = ("profiler", "stacks")
# Enough to get past the calls that a process records in full, and CUPTI's first stretch.
WARM_UP_STEPS = {"small": 1600, "varied": 1200, "resnet50": 160, "gpt2": 240, "keras": 3000, "jax": 8000}
OTHER_FRAMEWORKS = {"keras": "TensorFlow", "jax": "JAX"}
FOR_OTHERS = {"LD_LIBRARY_PATH": str(BUILD / "sim/nvml"), "PATH": os.defpath, "TF_CPP_MIN_LOG_LEVEL": "3"} | {
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
}


def start_stepper(
    bench: Bench, model: str, name: str, wrapper: Sequence[str] = (), costs: str = ""
) -> "subprocess.Popen[str]":
    is_other = model in OTHER_FRAMEWORKS
    script = Path(__file__).with_name("other_stepper.py" if is_other else "stepper.py")
    common = {"GPUTRACE_DIR": str(bench.traces), "PYTHONPATH": str(WORKLOADS), "PYTHONHASHSEED": "0"}
    return subprocess.Popen(
        [
            *wrapper,
            fetch("frameworks" if is_other else "torch") / "bin/python",
            script,
            model,
            *[name] * (name in PEERS),
        ],
        env={**common, "GPUSIM_COSTS": costs, **SETTINGS[name], **(FOR_OTHERS if is_other else {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def step_time(process: "subprocess.Popen[str]", steps: int) -> float:
    """It makes twice that many, and times the later ones."""
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    return float(process.stdout.readline())
