"""Runs commands in turn, and reports figures against their targets."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fetch import fetch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUTRACE_BUILD", ROOT / "build")).resolve()
SHIM = BUILD / "libgputrace.so"
READER = BUILD / "gputrace"
FUNCTION = "cudnnSetTensor4dDescriptor"
# Among them are the simulator's real costs, which would flatter every share.
FOREIGN_VARIABLES = ("GPUTRACE_", "GPUSIM_", "LD_")

Command = Sequence[str | int | Path]


@dataclass
class Usage:
    cpu: float  # seconds, of all its threads and the children that it waited for
    wall: float
    peak_bytes: int
    output: str


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.traces = folder / "traces"
        self.uftrace_data = folder / "uftrace.data"
        self.missed = 0
        stack = fetch("cuda13")
        link = [f"-L{stack}/lib", f"-Wl,-rpath,{stack}/lib,-z,lazy", "-lcudnn", "-pthread"]
        self.loop = self.compile("loop", f"-isystem{stack}/include", *link)

    def compile(self, name: str, *flags: str) -> Path:
        source = Path(__file__).with_name(f"{name}.c")
        subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", source, "-o", self.folder / name, *flags], check=True)
        return self.folder / name

    def run(self, command: Command, env: Mapping[str, str] | None = None, keep_output: bool = True) -> Usage:
        clean = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_VARIABLES)}
        environment = {**clean, "GPUTRACE_DIR": str(self.traces), **(env or {})}
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [str(word) for word in command],
                env=environment,
                cwd=self.folder,
                stdout=output if keep_output else subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            output.seek(0)
            return Usage(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss << 10, output.read())

    def traced(self, command: Command, env: Mapping[str, str] | None = None) -> Usage:
        shutil.rmtree(self.traces, ignore_errors=True)
        env = env or {}
        return self.run(command, {**env, "LD_PRELOAD": f"{SHIM} {env.get('LD_PRELOAD', '')}"})

    def uftraced(self, command: Command) -> Usage:
        shutil.rmtree(self.uftrace_data, ignore_errors=True)
        arguments = ",".join(f"arg{number}" for number in range(1, 8))
        specification = ["-A", f"{FUNCTION}@{arguments}", "-R", f"{FUNCTION}@retval"]
        return self.run(
            ["uftrace", "record", "--force", "--no-event", "-d", self.uftrace_data, *specification, *command]
        )

    def report(self, measure: str, figure: str, target: str = "", holds: bool = True) -> None:
        self.missed += not holds
        verdict = f"  [{target}: {'holds' if holds else 'MISSED'}]" if target else ""
        print(f"{measure:<46}{figure}{verdict}", flush=True)


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def alternate(repeats: int, cases: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each round runs every case, in an order that flips, so that drift in the machine falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in cases}
    for round_number in range(repeats):
        for name in list(cases)[:: -1 if round_number % 2 else 1]:
            samples[name].append(cases[name]())
    return samples


def median_difference(samples: Mapping[str, list[float]], case: str, base: str) -> float:
    return statistics.median(a - b for a, b in zip(samples[case], samples[base], strict=True))
