"""Counts the shim's instructions in a training step with callgrind, which no other load on the machine can change."""

import re
import shutil
import subprocess
from pathlib import Path

from .measure import SHIM, Bench
from .steppers import WARM_UP_STEPS, start_stepper, step_time

STEPS = 100
VALGRIND = shutil.which("valgrind") or "valgrind"


def own_instructions(profile: Path) -> int:
    """The line after `calls=` is the cost of what was called, which its own lines have too."""
    total, is_ours, is_inclusive = 0, False, False
    for line in profile.read_text().splitlines():
        if line.startswith("ob="):
            is_ours = line.endswith(SHIM.name)
        elif is_ours and not is_inclusive and re.match(r"[-+*\d]\S* \d", line):
            total += int(line.split()[1])
        is_inclusive = line.startswith("calls=")
    return total


def per_small_step(bench: Bench) -> int:
    profile = bench.folder / "callgrind.out"
    options = ["--instr-atstart=no", "--compress-strings=no", f"--callgrind-out-file={profile}", "--log-file=/dev/null"]
    with start_stepper(bench, "small", "no hooks", [VALGRIND, "--tool=callgrind", *options]) as process:

        def control(*words: str) -> None:
            subprocess.run(["callgrind_control", *words, str(process.pid)], check=True, capture_output=True)

        step_time(process, WARM_UP_STEPS["small"] // 2)
        control("--instr=on")
        step_time(process, STEPS // 2)
        control("--dump")
    return own_instructions(profile.with_suffix(".out.1")) // STEPS
