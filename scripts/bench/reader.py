"""How fast the reader is, and that its memory does not follow the size of the trace."""

import json
import math
import shutil
import statistics

from .measure import READER, Bench, Command, alternate
from .pytorch import record_training

CALLS = 10_000_000
MANY_CALLS = 100_000_000
MIB = 1 << 20
DATABASE = "export.sqlite"

COMMANDS: dict[str, Command] = {
    **{name: [name] for name in ("summary", "steps", "libs", "ops", "memory", "kernels", "crash", "diagnose", "calls")},
    "watch": ["watch", "--once"],
    "diff": ["diff", "traces", "traces"],
    "report": ["report", "-o", "/dev/null"],
    **{f"export {name}": ["export", "--format", name, "-o", "/dev/null"] for name in ("perfetto", "csv")},
    "export sqlite": ["export", "--format", "sqlite", "-o", DATABASE],
}


def summary_against_uftrace(bench: Bench) -> None:
    bench.traced([bench.loop, CALLS, 1])
    bench.uftraced([bench.loop, CALLS, 1])
    peer: Command = ["uftrace", "report", "-d", bench.uftrace_data]
    samples = alternate(3, {"ours": lambda: bench.run([READER, "summary"]).cpu, "peer": lambda: bench.run(peer).cpu})
    ours, theirs = (statistics.median(samples[name]) for name in ("ours", "peer"))
    figure = f"{ours:.2f} s, {theirs / ours:.1f} times as fast as uftrace report"
    bench.report("summary of 10 million calls", figure, "10 times", theirs >= 10 * ours)


def commands_for(bench: Bench, calls: int) -> dict[str, Command]:
    """The reproducer is of a call near the end, so that it has the whole trace to read."""
    late = ["--id", f"{calls - 1000}-{calls}", "--function", "cudaGetDevice", "--limit", "1"]
    call = json.loads(bench.run([READER, "calls", "--json", *late]).output)
    return {"repro": ["repro", "--call", call["id"]], **COMMANDS}


def scaling(bench: Bench) -> None:
    """On PyTorch's training, whose operations, launches and descriptors are what the reader's models could pile up."""
    steps, database = 2000, bench.folder / DATABASE
    few = record_training(bench, steps)
    small = {
        name: bench.run([READER, *command], keep_output=False).cpu for name, command in commands_for(bench, few).items()
    }
    database_size = database.stat().st_size
    database.unlink()
    many = record_training(bench, math.ceil(1.001 * steps * MANY_CALLS / few))
    growth = many / few
    bench.report("PyTorch's training", f"{many:,} calls, {growth:.0f} times those of a short run")
    for name, command in commands_for(bench, many).items():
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
