"""Processes are read at once, each into tables of its own, which must add up to the run's."""

import os
from collections import Counter

import pytest
from harness import READER
from recordings import import_ranks


def totals(work, command, key, figure, *options):
    sums = Counter()
    for row in work.json(command, *options):
        sums[str(row[key])] += row[figure] or 0
    return sums


@pytest.mark.parametrize(
    ("command", "key", "figure"),
    [("ops", "flops", "calls"), ("kernels", "name", "device_ns"), ("lines", "line", "launches")],
)
def test_the_run_is_the_sum_of_its_ranks(work, command, key, figure):
    import_ranks(work, 6, 5)
    parts = [totals(work, command, key, figure, "--rank", rank) for rank in range(6)]
    assert len(parts[0]) and totals(work, command, key, figure) == sum(parts, Counter())


def test_the_answer_is_the_same_on_one_core(work):
    import_ranks(work, 6, 5)
    for command in ("summary", "diagnose", "ops", "kernels", "layers"):
        core = str(min(os.sched_getaffinity(0)))
        alone = work.run("taskset", "-c", core, READER, command, "--json", work.traces, traced=False)
        assert alone.stdout == work.gputrace(command, "--json").stdout


def test_ranks_that_together_fill_the_tables_lose_nothing(work):
    import_ranks(work, 3, 9000)
    calls, device_ns = 3 * 9012 + 1, (3 * (12 * 20 + 9000 * 10) + 10**6) * 1000
    for command, count in (("ops", "calls"), ("kernels", "launches")):
        rows = work.json(command)
        assert (rows[0][count], rows[0]["device_ns"]) == (1, 10**9) and len(rows) < 20_000
        assert (sum(row[count] for row in rows), sum(row["device_ns"] for row in rows)) == (calls, device_ns)
