"""Real PyTorch: its import on its own libraries, and training on the simulated stack, where all time is host time."""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from fetch import fetch

from .measure import BUILD, READER, ROOT, SHIM, Bench, Command, alternate, median_difference, size_of

STAND_INS = " ".join(str(library) for library in sorted((BUILD / "sim").glob("lib*.so.*")))
WORKLOADS = ROOT / "tests/frameworks/workloads"
QUERIES = "cudaGetDevice,cudaGetLastError,cuDevicePrimaryCtxGetState,__cuda*CallConfiguration"
SETTINGS = {
    "plain": {"LD_PRELOAD": STAND_INS},
    "plain again": {"LD_PRELOAD": STAND_INS},
    "timing off": {"LD_PRELOAD": f"{SHIM} {STAND_INS}", "GPUTRACE_TIMING": "off"},
    "default": {"LD_PRELOAD": f"{SHIM} {STAND_INS}"},
    "lean": {"LD_PRELOAD": f"{SHIM} {STAND_INS}", "GPUTRACE_TIMING": "off", "GPUTRACE_EXCLUDE": QUERIES},
}
TARGET = 0.02


@contextmanager
def on_one_core() -> Iterator[None]:
    """For the processes that start meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def step_time(process: "subprocess.Popen[str]", steps: int) -> float:
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def warm_step_time(process: "subprocess.Popen[str]") -> float:
    """Without the first steps of a turn, or the process that has just had one would start with warmer caches."""
    step_time(process, 5)
    return step_time(process, 20)


def slowdowns(bench: Bench) -> dict[str, float]:
    """The processes stay alive and take short turns on one core, which cancels the machine's drift."""
    with on_one_core(), ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(
                    [fetch("torch") / "bin/python", Path(__file__).with_name("stepper.py")],
                    env={"GPUTRACE_DIR": str(bench.traces), "PYTHONPATH": str(WORKLOADS), "PYTHONHASHSEED": "0", **env},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for name, env in SETTINGS.items()
        }
        for process in processes.values():
            step_time(process, 50)
        samples = alternate(40, {name: partial(warm_step_time, process) for name, process in processes.items()})
    plain = statistics.median(samples["plain"])
    return {name: median_difference(samples, name, "plain") / plain for name in SETTINGS} | {"plain": plain}


def record_training(bench: Bench, steps: int) -> int:
    """Replaces the trace, and returns the number of its calls."""
    shutil.rmtree(bench.traces, ignore_errors=True)
    command: Command = [fetch("torch") / "bin/python", WORKLOADS / "train.py", "--steps", steps]
    bench.run(command, {**SETTINGS["default"], "GPUTRACE_MAX_SIZE": "0"})
    return sum(row["calls"] for row in json.loads(bench.run([READER, "summary", "--json"]).output)["functions"])


def training(bench: Bench) -> None:
    # Two processes of one program differ by a percent or so, by where their memory happens to lie.
    rounds = [slowdowns(bench) for _ in range(7)]
    plain, again, untimed, default, lean = (statistics.median(result[name] for result in rounds) for name in SETTINGS)
    calls = record_training(bench, 1000)
    size, calls_per_step = size_of(bench.traces) / calls, calls // 1000
    clock_ns = float(bench.run([bench.compile("clock", f"-I{ROOT}")]).output)

    bench.report("PyTorch step on the simulator", f"{1e3 * plain:.2f} ms, {calls_per_step:,} calls")
    bench.report("  traced, calls only", f"{untimed:+.1%}", "2%", untimed < TARGET)
    bench.report("  with device timing by the simulated CUPTI", f"{default:+.1%}", "2%", default < TARGET)
    bench.report("  calls only, without PyTorch's idle queries", f"{lean:+.1%}")
    bench.report("  untraced again, as a check of the method", f"{again:+.1%}")
    floor = 2 * clock_ns * calls_per_step / 1e9 / plain
    bench.report("  two clock readings per call alone", f"{floor:+.1%}, at {clock_ns:.1f} ns each")
    bench.report("  bytes per call", f"{size:.1f}", "16", size <= 16)


def import_slowdown(bench: Bench, traced_first: bool) -> float:
    """Both run at once on one core, so that they meet the same machine."""
    command = [str(fetch("torch") / "bin/python"), "-c", "import torch"]
    order = -1 if traced_first else 1
    with on_one_core(), ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, command) for run in (bench.run, bench.traced)[::order]]
    plain, traced = (run.result().cpu for run in runs[::order])
    return traced / plain - 1


def importing(bench: Bench) -> None:
    low, middle, high = statistics.quantiles(import_slowdown(bench, number % 2 == 1) for number in range(31))
    bench.report("import torch", f"{middle:+.1%}, quartiles {low:+.1%} and {high:+.1%}", "2%", middle < TARGET)


def measure(bench: Bench) -> None:
    training(bench)
    importing(bench)
