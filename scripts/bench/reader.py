"""How fast the reader is, and that its memory does not follow the size of the trace."""

import statistics

from .measure import READER, Bench, Command, alternate

CALLS = 10_000_000
MIB = 1 << 20

COMMANDS: list[Command] = [
    *([name] for name in ("summary", "libs", "ops", "memory", "kernels", "crash", "diagnose", "calls")),
    ["watch", "--once"],
    ["report", "-o", "report.html"],
    *(["export", "--format", name, "-o", f"export.{name}"] for name in ("perfetto", "csv", "sqlite")),
]


def summary_against_uftrace(bench: Bench) -> None:
    bench.traced([bench.loop, CALLS, 1])
    bench.uftraced([bench.loop, CALLS, 1])
    peer: Command = ["uftrace", "report", "-d", bench.uftrace_data]
    samples = alternate(3, {"ours": lambda: bench.run([READER, "summary"]).cpu, "peer": lambda: bench.run(peer).cpu})
    ours, theirs = (statistics.median(samples[name]) for name in ("ours", "peer"))
    figure = f"{ours:.2f} s, {theirs / ours:.1f} times as fast as uftrace report"
    bench.report("summary of 10 million calls", figure, "10 times", theirs >= 10 * ours)


def scaling(bench: Bench) -> None:
    seconds: dict[str, float] = {}
    for calls in (CALLS // 4, 10 * CALLS):
        bench.traced([bench.loop, calls, 2], {"GPUTRACE_MAX_SIZE": "0"})
        for command in COMMANDS:
            name = " ".join(map(str, command[:3] if command[0] == "export" else command[:1]))
            usage = bench.run([READER, *command], keep_output=False)
            for file in bench.folder.glob("export.*"):
                file.unlink()
            if name in seconds:
                # A fixed allowance, since some commands take next to no time at either size.
                is_linear = usage.cpu <= 1.5 * 40 * seconds[name] + 1
                figure = f"{usage.cpu:.1f} s, {usage.peak_bytes / MIB:.0f} MiB"
                holds = is_linear and usage.peak_bytes < 256 * MIB
                bench.report(f"{name}, 100 million calls", figure, "linear, 256 MiB", holds)
            seconds[name] = usage.cpu


def measure(bench: Bench) -> None:
    summary_against_uftrace(bench)
    scaling(bench)
