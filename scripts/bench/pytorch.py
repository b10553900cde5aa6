"""Real PyTorch: its import on its own libraries, and training on the simulated stack, where all time is host time."""

import json
import os
import shutil
import statistics
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from fetch import fetch

from .instructions import per_small_step
from .measure import READER, Bench, Command, alternate, median_difference, size_of
from .steppers import (
    OTHER_FRAMEWORKS,
    PEERS,
    PLAIN,
    SETTINGS,
    TRACED,
    WARM_UP_STEPS,
    WORKLOADS,
    start_stepper,
    step_time,
)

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


def slowdowns(bench: Bench, model: str, names: Iterable[str], steps: int, costs: str) -> dict[str, float]:
    """The processes stay alive and take short turns on one core, which cancels the machine's drift."""
    with on_one_core(), ExitStack() as stack:
        processes = {name: stack.enter_context(start_stepper(bench, model, name, costs=costs)) for name in names}
        for name, process in processes.items():
            step_time(process, WARM_UP_STEPS[model] // 2 if SETTINGS[name] != PLAIN else 2 * steps)
        cpu = alternate(TURNS, {name: partial(step_time, process, steps) for name, process in processes.items()})
    plain = statistics.median(cpu["plain"])
    return {name: median_difference(cpu, name, "plain") / plain for name in names} | {"plain": plain}


def median_slowdowns(bench: Bench, model: str, names: Iterable[str], steps: int, costs: str = "") -> dict[str, float]:
    # Two processes of one program differ by a percent or so, by where their memory happens to lie.
    rounds = [slowdowns(bench, model, names, steps, costs) for _ in range(ROUNDS)]
    return {name: statistics.median(result[name] for result in rounds) for name in rounds[0]}


def record_training(bench: Bench, steps: int, cap: str = "0") -> int:
    """Replaces the trace, and returns the number of its calls."""
    shutil.rmtree(bench.traces, ignore_errors=True)
    command: Command = [fetch("torch") / "bin/python", WORKLOADS / "train.py", "--steps", steps]
    bench.run(command, {**TRACED, "GPUTRACE_MAX_SIZE": cap})
    return sum(row["calls"] for row in json.loads(bench.run([READER, "summary", "--json"]).output)["functions"])


def report_slowdown(bench: Bench, measure: str, added: dict[str, float], name: str, target: float = 0) -> None:
    bench.report(
        f"  {measure}", f"{added[name]:+.1%}", f"{target:.0%}" * bool(target), not target or added[name] <= target
    )


def report_hooks(bench: Bench, added: dict[str, float]) -> None:
    points = 100 * (added["timing off"] - added["no hooks"])
    bench.report("  layers, phases and tensors", f"{points:+.1f} points", "5", points <= 5)


def report_peers(bench: Bench, title: str, added: dict[str, float]) -> None:
    bench.report(f"{title} on the simulator", f"{1e3 * added['plain']:.2f} ms")
    bench.report("  torch.profiler, and with stacks", f"{added['profiler']:+.0%}, {added['stacks']:+.0%}")


def small_network(bench: Bench) -> None:
    added = median_slowdowns(bench, "small", SETTINGS, 20)
    report_peers(bench, "A small network's step", added)
    report_slowdown(bench, "calls and lines", added, "no hooks", 0.05)
    share = added["no hooks"] / added["stacks"]
    bench.report("    of what the profiler adds with stacks", f"1/{1 / share:.1f}", "1/15", share <= 1 / 15)
    instructions = per_small_step(bench)
    bench.report("    the shim's instructions", f"{instructions:,}", "90,000", instructions <= 90_000)
    report_hooks(bench, added)
    report_slowdown(bench, "with GPUTRACE_RECORD=work", added, "work", 0.16)
    report_slowdown(bench, "sampled timing", added, "sampled", 0.12)
    report_slowdown(bench, "default timing, with GPUTRACE_FRAMEWORKS=0", added, "timing alone", 0.07)
    report_slowdown(bench, "the same while CUPTI runs", added, "always cupti")
    report_slowdown(bench, "default settings", added, "default")
    bench.report("  untraced again, as a check of the method", f"{added['plain again']:+.1%}")
    calls = record_training(bench, 10_000)
    step_bytes = size_of(bench.traces) / 10_000
    bench.report("  calls and bytes per step", f"{calls // 10_000:,}, {step_bytes:,.0f}", "7,900", step_bytes <= 7900)


def real_costs(bench: Bench) -> None:
    added = median_slowdowns(bench, "small", ("plain", *PEERS, "sampled", "default"), 20, costs="real")
    report_peers(bench, "The same step, with simulated costs of real calls,", added)
    report_slowdown(bench, "sampled timing", added, "sampled")
    report_slowdown(bench, "default settings", added, "default")


def new_shapes(bench: Bench) -> None:
    added = median_slowdowns(bench, "varied", ("plain", *PEERS, "no hooks", "timing off", "work"), 20)
    report_peers(bench, "A step with new shapes", added)
    report_slowdown(bench, "calls and lines", added, "no hooks")
    report_slowdown(bench, "with GPUTRACE_RECORD=work", added, "work")
    report_hooks(bench, added)


def large_networks(bench: Bench) -> None:
    for model, title in ("resnet50", "ResNet-50"), ("gpt2", "GPT-2"):
        added = median_slowdowns(bench, model, ("plain", *PEERS, "no hooks", "timing off", "sampled", "default"), 4)
        report_peers(bench, f"{title}'s step", added)
        report_slowdown(bench, "calls and lines", added, "no hooks", 0.06)
        report_hooks(bench, added)
        report_slowdown(bench, "sampled timing", added, "sampled")
        report_slowdown(bench, "default settings", added, "default", 0.16)


def other_frameworks(bench: Bench) -> None:
    for model, title in OTHER_FRAMEWORKS.items():
        added = median_slowdowns(bench, model, ("plain", "default"), 50)
        bench.report(f"A small network's step in {title}, on the simulator", f"{1e3 * added['plain']:.2f} ms")
        report_slowdown(bench, "default settings", added, "default", 0.12)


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
    real_costs(bench)
    new_shapes(bench)
    large_networks(bench)
    other_frameworks(bench)
    importing(bench)
