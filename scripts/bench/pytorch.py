"""Real PyTorch: its import on its own libraries, and training on the simulated stack, where all time is host time."""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from fetch import fetch

from .measure import BUILD, READER, ROOT, SHIM, Bench, Command, alternate, median_difference, size_of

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
    "sampled": TRACED | {"GPUTRACE_TIMING": "sampled"},
    "default": TRACED,
}
PEERS = ("profiler", "stacks")
SPARE_CORE = max(os.sched_getaffinity(0))
TURNS = 20
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "7"))


@contextmanager
def on_one_core() -> Iterator[None]:
    """For the processes that start meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def step_times(process: "subprocess.Popen[str]", steps: int) -> tuple[float, float]:
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    wall, cpu = map(float, process.stdout.readline().split())
    return wall, cpu


def start_stepper(bench: Bench, model: str, name: str) -> "subprocess.Popen[str]":
    arguments = [model, str(SPARE_CORE), *[name] * (name in PEERS)]
    return subprocess.Popen(
        [fetch("torch") / "bin/python", Path(__file__).with_name("stepper.py"), *arguments],
        env={"GPUTRACE_DIR": str(bench.traces), "PYTHONPATH": str(WORKLOADS), "PYTHONHASHSEED": "0", **SETTINGS[name]},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def slowdowns(bench: Bench, model: str, names: Iterable[str], steps: int) -> dict[str, float]:
    """The processes stay alive and take short turns on one core, which cancels the machine's drift."""
    cpu: dict[str, list[float]] = {name: [] for name in names}

    def take_turn(name: str) -> float:
        wall, own_cpu = step_times(processes[name], steps)
        cpu[name].append(own_cpu)
        return wall

    with on_one_core(), ExitStack() as stack:
        processes = {name: stack.enter_context(start_stepper(bench, model, name)) for name in names}
        for process in processes.values():
            step_times(process, 2 * steps)
        walls = alternate(TURNS, {name: partial(take_turn, name) for name in names})
    # Without the simulator's sleeps, which would flatter every share.
    plain = statistics.median(cpu["plain"])
    added = {name: median_difference(walls, name, "plain") / plain for name in names}
    return added | {f"{name} CPU": median_difference(cpu, name, "plain") / plain for name in names} | {"plain": plain}


def median_slowdowns(bench: Bench, model: str, names: Iterable[str], steps: int) -> dict[str, float]:
    # Two processes of one program differ by a percent or so, by where their memory happens to lie.
    rounds = [slowdowns(bench, model, names, steps) for _ in range(ROUNDS)]
    return {name: statistics.median(result[name] for result in rounds) for name in rounds[0]}


def record_training(bench: Bench, steps: int) -> int:
    """Replaces the trace, and returns the number of its calls."""
    shutil.rmtree(bench.traces, ignore_errors=True)
    command: Command = [fetch("torch") / "bin/python", WORKLOADS / "train.py", "--steps", steps]
    bench.run(command, {**TRACED, "GPUTRACE_MAX_SIZE": "0"})
    return sum(row["calls"] for row in json.loads(bench.run([READER, "summary", "--json"]).output)["functions"])


def report_slowdown(bench: Bench, measure: str, added: dict[str, float], name: str, target: float = 0) -> None:
    figure = f"{added[name]:+.1%}, and {added[name + ' CPU']:+.1%} of CPU time"
    bench.report(f"  {measure}", figure, f"{target:.0%}" * bool(target), not target or added[name] <= target)


def small_network(bench: Bench) -> None:
    added = median_slowdowns(bench, "small", SETTINGS, 20)
    calls = record_training(bench, 1000)
    step_bytes = size_of(bench.traces) / 1000
    bench.report("A small network's step on the simulator", f"{1e3 * added['plain']:.2f} ms, {calls // 1000:,} calls")
    bench.report("  torch.profiler, and with stacks", f"{added['profiler']:+.0%}, {added['stacks']:+.0%}")
    report_slowdown(bench, "calls only", added, "timing off", 0.10)
    share = added["timing off"] / added["stacks"]
    bench.report("    of what the profiler adds with stacks", f"1/{1 / share:.1f}", "1/10", share <= 0.1)
    report_slowdown(bench, "sampled timing", added, "sampled", 0.12)
    report_slowdown(bench, "default settings", added, "default")
    bench.report("  untraced again, as a check of the method", f"{added['plain again']:+.1%}")
    bench.report("  bytes per step", f"{step_bytes:,.0f}", "7,900", step_bytes <= 7900)


def large_networks(bench: Bench) -> None:
    for model, title in ("resnet50", "ResNet-50"), ("gpt2", "GPT-2"):
        added = median_slowdowns(bench, model, ("plain", *PEERS, "sampled", "default"), 4)
        bench.report(f"{title}'s step on the simulator", f"{1e3 * added['plain']:.1f} ms")
        bench.report("  torch.profiler, and with stacks", f"{added['profiler']:+.0%}, {added['stacks']:+.0%}")
        report_slowdown(bench, "default settings", added, "default", 0.16)
        report_slowdown(bench, "sampled timing", added, "sampled")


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
    bench.report("import torch", f"{middle:+.1%}, quartiles {low:+.1%} and {high:+.1%}", "2%", middle < 0.02)


def measure(bench: Bench) -> None:
    small_network(bench)
    large_networks(bench)
    importing(bench)
