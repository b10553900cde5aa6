"""How fast the reader is, and that its memory does not follow the size of the trace."""

import json
import math
import os
import shutil
import statistics

from .measure import READER, SHIM, Bench, Command, Usage, alternate, size_of
from .pytorch import record_training

CALLS = 10_000_000
MANY_CALLS = 100_000_000
MIB = 1 << 20
DATABASE = "export.sqlite"
ANSWERS = ("summary", "diagnose", "steps", "lines")
RANKS = 2048

COMMANDS: dict[str, Command] = {
    **{name: [name] for name in (*ANSWERS, "libs", "ops", "memory", "kernels", "crash", "calls")},
    "watch": ["watch", "--once"],
    "diff": ["diff", "traces", "traces"],
    "report": ["report", "-o", "/dev/null"],
    **{f"export {name}": ["export", "--format", name, "-o", "/dev/null"] for name in ("perfetto", "csv")},
    "export sqlite": ["export", "--format", "sqlite", "-o", DATABASE],
}


def summary_against_uftrace(bench: Bench) -> None:
    bench.traced([bench.loop, CALLS, 1], {"GPUTRACE_RECORD": "work"})
    bench.uftraced([bench.loop, CALLS, 1])
    peer: Command = ["uftrace", "report", "-d", bench.uftrace_data]
    samples = alternate(3, {"ours": lambda: bench.run([READER, "summary"]).cpu, "peer": lambda: bench.run(peer).cpu})
    ours, theirs = (statistics.median(samples[name]) for name in ("ours", "peer"))
    figure = f"{ours:.2f} s, {theirs / ours:.1f} times as fast as uftrace report"
    bench.report("summary of 10 million calls", figure, "10 times", theirs >= 10 * ours)


def commands_for(bench: Bench) -> dict[str, Command]:
    """The reproducer is of a call near the end, so that it has the whole trace to read."""
    step = json.loads(bench.run([READER, "steps", "--json"]).output.splitlines()[-3])["step"]
    late = ["--steps", str(step), "--function", "cudnnBackendExecute", "--limit", "1"]
    call = json.loads(bench.run([READER, "calls", "--json", *late]).output)
    return {"repro": ["repro", "--call", call["id"]], **COMMANDS}


def answers(bench: Bench, measure: str, seconds: int, *options: str) -> None:
    walls = {name: bench.run([READER, *COMMANDS[name], *options]).wall for name in (*ANSWERS, "report")}
    figure = ", ".join(f"{name} {wall:.1f}" for name, wall in walls.items())
    bench.report(f"  seconds for an answer {measure}", figure, f"{seconds} s", max(walls.values()) <= seconds)


def full_trace(bench: Bench) -> None:
    calls = record_training(bench, 700_000, "1G")
    bench.report("A full default trace", f"{calls:,} calls, {size_of(bench.traces) / MIB:.0f} MiB")
    answers(bench, "on it", 5)


def diagnose_ranks(bench: Bench, count: int) -> Usage:
    shutil.rmtree(bench.traces, ignore_errors=True)
    for rank in range(count):
        job = {"RANK": str(rank), "WORLD_SIZE": str(count), "TORCHELASTIC_RUN_ID": "job", "LD_PRELOAD": str(SHIM)}
        bench.run([bench.loop, 20_000, 1], job)
    return bench.run([READER, "diagnose"])


def many_ranks(bench: Bench) -> None:
    few, many = diagnose_ranks(bench, RANKS // 8), diagnose_ranks(bench, RANKS)
    cores = len(os.sched_getaffinity(0))
    figure = f"{many.wall:.1f} s after {few.wall:.2f} s for an eighth, on {many.cpu / many.wall:.1f} of {cores} cores"
    holds = many.wall <= 12 * few.wall and many.cpu >= 0.7 * cores * many.wall
    bench.report(f"diagnose on {RANKS:,} ranks", figure, "linear, all cores", holds)


def scaling(bench: Bench) -> None:
    """On PyTorch's training, whose operations, launches and descriptors are what the reader's models could pile up."""
    steps, database = 2000, bench.folder / DATABASE
    few = record_training(bench, steps)
    small = {
        name: bench.run([READER, *command], keep_output=False).cpu for name, command in commands_for(bench).items()
    }
    database_size = database.stat().st_size
    database.unlink()
    many_steps = math.ceil(1.001 * steps * MANY_CALLS / few)
    many = record_training(bench, many_steps)
    growth = many / few
    bench.report("PyTorch's training", f"{many:,} calls, {growth:.0f} times those of a short run")
    answers(bench, "on them", 2)
    answers(bench, "on a few late steps", 1, "--steps", f"{many_steps - 20}-{many_steps - 10}")
    for name, command in commands_for(bench).items():
        if DATABASE in command and shutil.disk_usage(bench.folder).free < 1.5 * growth * database_size:
            bench.report(f"  {name}", f"not measured: it needs {growth * database_size / 1e9:.0f} GB in {bench.folder}")
            continue
        usage = bench.run([READER, *command], keep_output=False)
        # A fixed allowance, since some commands take next to no time at either size.
        holds = usage.cpu <= 1.5 * growth * small[name] + 1 and usage.peak_bytes < 256 * MIB
        figure = f"{usage.cpu:.1f} s after {small[name]:.2f} s, {usage.peak_bytes / MIB:.0f} MiB"
        bench.report(f"  {name}", figure, "linear, 256 MiB", holds)
    database.unlink(missing_ok=True)


def measure(bench: Bench) -> None:
    summary_against_uftrace(bench)
    scaling(bench)
    full_trace(bench)
    many_ranks(bench)
