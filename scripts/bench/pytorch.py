"""Real PyTorch: its import on its own libraries, and training on the simulated stack, where all time is host time."""

import json
import os
import shutil
import statistics
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fetch import fetch

from .measure import BUILD, READER, ROOT, SHIM, Bench, alternate, median_difference, size_of

STAND_INS = " ".join(str(library) for library in sorted((BUILD / "sim").glob("lib*.so.*")))
WORKLOADS = ROOT / "tests/frameworks/workloads"
QUERIES = "cudaGetDevice,cudaGetLastError,cuDevicePrimaryCtxGetState,__cuda*CallConfiguration"
SETTINGS = {
    "plain": {"LD_PRELOAD": STAND_INS},
    "timing off": {"LD_PRELOAD": f"{SHIM} {STAND_INS}", "GPUTRACE_TIMING": "off"},
    "default": {"LD_PRELOAD": f"{SHIM} {STAND_INS}"},
    "lean": {"LD_PRELOAD": f"{SHIM} {STAND_INS}", "GPUTRACE_TIMING": "off", "GPUTRACE_EXCLUDE": QUERIES},
}


def step_time(process: "subprocess.Popen[str]", steps: int) -> float:
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def slowdowns(bench: Bench) -> dict[str, float]:
    """The processes stay alive and take short turns on one core, which cancels the machine's drift."""
    core = {min(os.sched_getaffinity(0))}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(
                    [fetch("torch") / "bin/python", Path(__file__).with_name("stepper.py")],
                    env={"GPUTRACE_DIR": str(bench.traces), "PYTHONPATH": str(WORKLOADS), "PYTHONHASHSEED": "0", **env},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    preexec_fn=lambda: os.sched_setaffinity(0, core),
                )
            )
            for name, env in SETTINGS.items()
        }
        for process in processes.values():
            step_time(process, 50)
        samples = alternate(40, {name: partial(step_time, process, 20) for name, process in processes.items()})
    plain = statistics.median(samples["plain"])
    return {name: median_difference(samples, name, "plain") / plain for name in SETTINGS} | {"plain": plain}


def training(bench: Bench) -> None:
    # Two processes of one program differ by a percent or so, by where their memory happens to lie.
    rounds = [slowdowns(bench) for _ in range(5)]
    plain, untimed, default, lean = (statistics.median(result[name] for result in rounds) for name in SETTINGS)
    bench.report(f"PyTorch step of {1e3 * plain:.1f} ms, calls only", f"{untimed:+.1%}", "2%", untimed < 0.02)
    bench.report("  with device timing by the simulated CUPTI", f"{default:+.1%}", "2%", default < 0.02)
    bench.report("  calls only, without PyTorch's idle queries", f"{lean:+.1%}")

    shutil.rmtree(bench.traces)
    bench.run([fetch("torch") / "bin/python", WORKLOADS / "train.py", "--steps", 1000], SETTINGS["default"])
    calls = sum(row["calls"] for row in json.loads(bench.run([READER, "summary", "--json"]).output)["functions"])
    size = size_of(bench.traces) / calls
    bench.report(f"  bytes per call, at {calls // 1000:,} calls a step", f"{size:.1f}", "16", size <= 16)


def importing(bench: Bench) -> None:
    command = [str(fetch("torch") / "bin/python"), "-c", "import torch"]
    samples = alternate(25, {"plain": lambda: bench.run(command).cpu, "traced": lambda: bench.traced(command).cpu})
    plain, added = statistics.median(samples["plain"]), median_difference(samples, "traced", "plain")
    bench.report(f"import torch, of {plain:.2f} s", f"{added / plain:+.1%}", "2%", added < 0.02 * plain)


def measure(bench: Bench) -> None:
    training(bench)
    importing(bench)
