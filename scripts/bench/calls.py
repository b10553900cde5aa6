"""What one recorded call costs in time, file size and memory."""

import statistics
from collections.abc import Callable

from .measure import FUNCTION, Bench, Command, Usage, alternate, median_difference, size_of

CALLS = 8_000_000
PEER_CALLS = 1_000_000
LTRACE_CALLS = 5_000
MIB = 1 << 20


def printed(usage: Usage, figure: str) -> int:
    return int(usage.output.split()[("peak_kib", "own_cpu_ns", "stall_us").index(figure)])


def time_per_call(bench: Bench) -> None:
    def case(run: Callable[[Command], Usage], calls: int = CALLS, threads: int = 1) -> Callable[[], float]:
        def own_cpu_ns(count: int) -> int:
            return printed(run([bench.loop, count, threads]), "own_cpu_ns")

        # Less a run without calls, so that no tool is charged for starting.
        return lambda: (own_cpu_ns(calls) - own_cpu_ns(0)) / calls

    ltrace = ["ltrace", "-o", "/dev/null", "-e", f"{FUNCTION}@MAIN"]
    samples = alternate(
        9,
        {
            "plain": case(bench.run),
            "traced": case(bench.traced),
            "uftrace": case(bench.uftraced, PEER_CALLS),
            "excluded": case(lambda command: bench.traced(command, {"GPUTRACE_EXCLUDE": FUNCTION})),
            "capped": case(lambda command: bench.traced(command, {"GPUTRACE_MAX_SIZE": "8M"})),
            "plain twice": case(bench.run, threads=2),
            "traced twice": case(bench.traced, threads=2),
            "ltrace": case(lambda command: bench.run([*ltrace, *command]), LTRACE_CALLS),
        },
    )
    ours, uftrace, excluded, capped, slowest = (
        median_difference(samples, name, "plain") for name in ("traced", "uftrace", "excluded", "capped", "ltrace")
    )
    twice = median_difference(samples, "traced twice", "plain twice")
    noise = 2 * statistics.stdev(samples["plain"])
    bench.report("Own CPU time added per call: uftrace, ltrace", f"{uftrace:.0f} ns, {slowest:,.0f} ns")
    bench.report("  gputrace", f"{ours:.1f} ns, 1/{uftrace / ours:.1f} of uftrace", "1/5", ours <= uftrace / 5)
    bench.report("  from two threads", f"{twice:.1f} ns, {twice / ours - 1:+.0%}", "within 15%", twice <= 1.15 * ours)
    bench.report("  while the size cap is dropping", f"{capped:.1f} ns, 1/{uftrace / capped:.1f} of uftrace")
    bench.report("  excluded", f"{excluded:+.1f} ns", f"within the noise of {noise:.1f} ns", excluded <= noise)


def stalls(bench: Bench) -> None:
    command: Command = [bench.loop, CALLS, 1, "stalls"]
    for measure, cap in (
        ("Stall at the 99.99th percentile", "0"),
        ("  past a cap of 32M", "32M"),
        ("  past one of 8M", "8M"),
    ):
        runs = (bench.traced(command, {"GPUTRACE_MAX_SIZE": cap}) for _ in range(5))
        stall = statistics.median(printed(run, "stall_us") for run in runs)
        bench.report(measure, f"{stall} µs", "200 µs", stall < 200)
    bench.report("  untraced, as a check of the method", f"{printed(bench.run(command), 'stall_us')} µs")


def bytes_per_call(bench: Bench) -> None:
    bench.traced([bench.loop, CALLS, 1])
    bench.uftraced([bench.loop, PEER_CALLS, 1])
    ours, theirs = size_of(bench.traces) / CALLS, size_of(bench.uftrace_data) / PEER_CALLS
    bench.report("Bytes per call", f"{ours:.1f}, uftrace {theirs:.0f}", "16", ours <= 16)


def memory(bench: Bench) -> None:
    for threads, calls in ((1, CALLS // 8), (1, 4 * CALLS), (16, CALLS)):
        command: Command = [bench.loop, calls, threads]
        traced = bench.traced(command, {"GPUTRACE_MAX_SIZE": "64M"})
        added = (printed(traced, "peak_kib") - printed(bench.run(command), "peak_kib")) / 1024
        measure = f"Memory added, {calls:,} calls on {threads} thread{'s' * (threads > 1)}"
        bench.report(measure, f"{added:.1f} MiB", f"{8 + threads} MiB", added < 8 + threads)


def process_without_gpu(bench: Bench) -> None:
    samples = alternate(301, {"plain": lambda: bench.run(["true"]).cpu, "traced": lambda: bench.traced(["true"]).cpu})
    added = 1e3 * median_difference(samples, "traced", "plain")
    bench.traced(["true"])
    holds = added < 1 and not bench.traces.exists()
    peer = 1e3 * statistics.median(bench.uftraced(["true"]).cpu for _ in range(5))
    bench.report("A process that never touches a GPU", f"{added:.2f} ms, uftrace {peer:.0f} ms", "1 ms, no file", holds)


def measure(bench: Bench) -> None:
    time_per_call(bench)
    stalls(bench)
    bytes_per_call(bench)
    memory(bench)
    process_without_gpu(bench)
