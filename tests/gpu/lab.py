"""Runs the probes and the workloads, traced or not, within one budget of time. Only the standard library is used."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BUDGET_SECONDS = 270
LONGEST_RUN_SECONDS = 75
WORKLOAD = Path(__file__).resolve().with_name("workload.py")


class Failed(Exception):
    """A check does not hold, or could not be made."""


def require(condition, otherwise):
    if not condition:
        raise Failed(otherwise)


@dataclass
class Run:
    status: int
    output: str
    errors: str
    traces: Path
    reader: Path

    def succeeded(self):
        require(self.status == 0, f"{self.traces.name} ended with status {self.status}: {self.errors.strip()[-300:]}")
        return self

    def result(self):
        return json.loads(self.succeeded().output.splitlines()[-1])

    def facts(self):
        return dict(line.split(" ", 1) for line in self.output.splitlines())

    def read(self, *command):
        done = subprocess.run([self.reader, *command, "--json", self.traces], capture_output=True, timeout=30)
        require(done.returncode in (0, 1), f"gputrace {command[0]} failed: {done.stderr.decode()[-300:]}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def summary(self):
        return self.read("summary")[0]

    def kernel(self, name):
        rows = [row for row in self.read("kernels") if name in (row["name"] or "")]
        require(rows, f"{self.traces.name} has no kernel named {name}")
        return rows[0]


class Lab:
    """Checks share their runs: each is made once. A `timing` of None means untraced."""

    def __init__(self, build, probes, folder, seconds):
        self.build, self.probes, self.folder, self.seconds = build, probes, folder, seconds
        self.deadline = time.monotonic() + BUDGET_SECONDS
        self.runs = {}

    def run(self, name, command, timing, env):
        name = f"{name}-{timing or 'untraced'}"
        if name not in self.runs:
            left = self.deadline - time.monotonic()
            require(left > 1, "there was no time left")
            traces = self.folder / "traces" / name
            environment = os.environ | {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"} | env
            if timing:
                preload = f"{self.build / 'libgputrace.so'} {os.environ.get('LD_PRELOAD', '')}"
                environment |= {"LD_PRELOAD": preload, "GPUTRACE_DIR": str(traces), "GPUTRACE_TIMING": timing}
            self.runs[name] = Run(-1, "", "it did not finish in time", traces, self.build / "gputrace")
            timeout = min(left, LONGEST_RUN_SECONDS)
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, errors="replace", timeout=timeout
            )
            self.runs[name] = Run(done.returncode, done.stdout, done.stderr, traces, self.build / "gputrace")
        return self.runs[name]

    def probe(self, experiment, timing, runtime="shared", sync=False, env=None):
        name = f"{experiment}-{runtime}{'-sync' if sync else ''}"
        command = [self.probes / f"probe-{runtime}", experiment]
        return self.run(
            name, command, timing, {"GPUTRACE_SYNC": str(int(sync))} | self.cupti_for_probes() | (env or {})
        )

    def cupti_for_probes(self):
        """A static runtime has no folder to look beside, and a toolkit may lack CUPTI, so they borrow PyTorch's."""
        traced = self.runs.get("libraries-cupti")
        rows = traced.read("libs") if traced and traced.status == 0 else []
        paths = [row["path"] for row in rows if "libcupti" in row["name"] and row["path"]]
        return {"GPUTRACE_CUPTI": paths[0]} if paths and "GPUTRACE_CUPTI" not in os.environ else {}

    def torch(self, workload, timing, *arguments, env=None, repeat=""):
        command = [sys.executable, WORKLOAD, workload, *map(str, arguments)]
        return self.run(f"{workload}{repeat}", command, timing, env or {})

    def training(self, timing, repeat=""):
        return self.torch("training", timing, self.seconds, repeat=repeat).result()
