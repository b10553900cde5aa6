"""Ranks that are alike share their rows of text. The traces are written by hand, so their times are exact."""

import random
import re
from collections.abc import Callable
from typing import Any

import jobs
import pytest
from synthetic import EXIT
from synthetic_job import MIB, MS, Job

COMMANDS = ["summary", "steps", "memory", "memory -c rank,peak_bytes", "watch", "kernels", "ops", "lines", "libs"]
COMMANDS += ["crash", "diagnose", "diagnose --markdown"]


def write_job(work: Any, ranks: int, oddity: Callable[[int], dict[str, int]] = lambda _: {}) -> None:
    """Each rank's times are a few percent off, as on a real machine."""
    noise = random.Random(1)
    for rank in range(ranks):
        own = {"steps": 12, "device_ms": 20, "host_ms": 2, "mebibytes": 64, "status": 0} | oddity(rank)
        job = Job(rank)
        job.trace.ending = (EXIT, own["status"])
        job.allocate(own["mebibytes"] * MIB)
        for _ in range(own["steps"]):
            job.step(int(own["device_ms"] * MS * noise.uniform(0.97, 1.03)), own["host_ms"] * MS)
        job.run(work, None, 0)


def text(work: Any, command: str) -> str:
    return str(work.gputrace(*command.split(), status=(0, 1)).stdout)


def rank_cells(output: str, title: str) -> list[str]:
    """The first column of the table under a line that starts so."""
    rows = output[output.index(f"\n{title}") :].split("\n\n")[0].splitlines()[3:]
    return [row.split()[0] for row in rows if re.match(r" *\d", row)]


def test_many_like_ranks_take_as_many_lines_as_a_few(work: Any) -> None:
    write_job(work, 256)
    for command in COMMANDS:
        many, few = text(work, command), text(work, f"{command} --rank 0-7")
        assert many.count("\n") == few.count("\n") < 100, command
        assert "… and 2" not in many
    summary = text(work, "summary")
    assert [rank_cells(summary, title) for title in ("Devices", "Device time", "Ranks", "Processes")] == [["0-255"]] * 4
    assert "Ranks 0-255 are alike" in text(work, "steps") and "Ranks 0-255 are alike" in text(work, "memory")
    assert {row["rank"] for row in work.json("steps")} == {row["rank"] for row in work.json("memory")} == {*range(256)}
    assert len(work.json("summary")[0]["processes"]) == len(work.json("watch")) == 256


@pytest.mark.parametrize(
    ("oddity", "commands", "tables"),
    [
        ({"device_ms": 30}, ["steps"], ["Device time", "Processes"]),
        ({"host_ms": 9}, ["steps"], ["Device time"]),
        ({"steps": 11}, ["steps", "memory"], ["Devices", "Ranks", "Processes"]),
        ({"steps": 0}, ["steps"], ["Devices"]),
        ({"mebibytes": 90}, ["memory", "steps"], ["Devices"]),
        ({"status": 1}, ["steps", "memory"], ["Processes"]),
    ],
    ids=["slow device", "slow host", "a step behind", "no steps", "more memory", "failed"],
)
def test_the_odd_rank_comes_first(work: Any, oddity: dict[str, int], commands: list[str], tables: list[str]) -> None:
    write_job(work, 128, lambda rank: oddity if rank == 77 else {})
    for command in commands:
        output = text(work, command)
        assert re.search(r"[Rr]ank 77,", output.splitlines()[0]) and "Ranks 0-76,78-127 are alike" in output
    for title in tables:
        assert rank_cells(text(work, "summary"), title) == ["77", "0-76,78-127"]


def test_the_stages_of_a_pipeline_keep_their_order(work: Any) -> None:
    write_job(work, 32, lambda rank: {"mebibytes": 100 * (4 - rank // 8)})
    assert rank_cells(text(work, "summary"), "Devices") == ["0-7", "8-15", "16-23", "24-31"]


def test_the_oddest_and_the_usual_ranks_find_room(work: Any) -> None:
    write_job(work, 64, lambda rank: {"mebibytes": 64 << rank if rank < 7 else 64})
    output = text(work, "memory")
    assert re.findall(r"rank (\d+), pid", output) == ["6", "5", "4", "0"] and "… and 3 more: ranks 1-3" in output
    assert rank_cells(text(work, "summary --top 2"), "Devices") == ["6", "0,7-63"]
    assert text(work, "memory --top 0").count(", pid") == text(work, "steps --top 0").count(", pid") == 64
    assert len(rank_cells(text(work, "summary --top 0"), "Processes")) == 64


def test_a_column_that_was_asked_for_hides_no_ranks_value(work: Any) -> None:
    write_job(work, 4)
    rows = text(work, "memory -c rank,pid").splitlines()[1:5]
    assert [row.split() for row in rows] == [[str(rank), str(100 + rank)] for rank in range(4)]


def test_two_devices_of_one_rank_keep_their_rows(work: Any) -> None:
    jobs.build(work, "void *p; for (int i = 0; i < 2; i++) cudaSetDevice(i), cudaMalloc(&p, 1 << 20); abort();")
    env = {"TORCHELASTIC_RUN_ID": "job", "GPUSIM_DEVICES": "A,A"}
    work.run("sh", "-c", "for r in 0 1 2 3 4 5; do RANK=$r ./app; done", env=env)
    assert re.findall(r"^ 0-5 +(\d) +A ", text(work, "summary"), re.M) == ["0", "1"]
    assert "Ranks 2-5 are alike: app (rank 2, " in text(work, "crash")
