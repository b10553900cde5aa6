"""The account of time, on traces that are written by hand."""

import random
import sqlite3
from collections import Counter

import pytest
from diagnosing import finding, silent
from recordings import Profile
from synthetic_job import EVENTS, MIB, MS, TO_HOST, US, Job


def parts(work, *options):
    """Checks that they add up."""
    found = Counter()
    for row in work.json("time", *options):
        found[row["part"]] += row["time_ns"]
    assert found.total() == sum(step["duration_ns"] for step in work.json("steps", *options))
    return found


def mixed(job, number):
    job.copy(24 * 10**6)
    job.launch(10 * MS, stream=16)
    job.launch(15 * MS, stream=32, name="ncclDevKernel_AllReduce")
    job.wait()
    job.pause(20 * MS)


@pytest.mark.parametrize("options", [(), ("--steps", "3-7"), ("--steps", "19")])
def test_overlapping_work_counts_once_and_computing_comes_first(work, options):
    Job().run(work, mixed, 20)
    found, steps = parts(work, *options), len(work.json("steps", *options))
    expected = {"compute": 10 * MS, "communication": 5 * MS, "host": 20 * MS}
    assert {part: found[part] / steps for part in expected} == pytest.approx(expected, rel=0.01)
    assert found["copies"] < 0.01 * found.total()


@pytest.mark.parametrize("seed", range(6))
def test_the_parts_of_any_job_add_up(work, seed):
    chance = random.Random(seed)

    def body(job, _):
        job.launch(chance.randrange(US, 9 * MS), name="first")
        for _ in range(chance.randrange(8)):
            chance.choice(
                [
                    lambda: job.launch(chance.randrange(US, 5 * MS), stream=chance.choice([0, 16]), name="other"),
                    lambda: job.copy(chance.randrange(40 * MIB), chance.choice([1, TO_HOST])),
                    lambda: job.pause(chance.randrange(8 * MS)),
                    job.wait,
                ]
            )()

    Job(source=EVENTS if seed % 2 else 1).run(work, body, 60)
    assert parts(work)["compute"] and parts(work, "--steps", "10-30")["compute"]
    assert all(row["estimate"] == bool(seed % 2) for row in work.json("time"))


def test_without_device_times_it_is_unknown(work):
    Job(source=None).run(work, mixed, 20)
    assert list(parts(work)) == ["unknown"]


def test_a_wait_answers_for_as_much_idle_time_as_it_blocked(work):
    def body(job, _):
        job.launch(3 * MS, name="long")
        job.wait()
        for _ in range(100):
            job.launch(US, lasts=100 * US, name="short")

    Job().run(work, body)
    found = parts(work)
    assert (found["synchronising"], found["launching"]) == pytest.approx((300 * MS, 700 * MS), rel=0.03)


def test_a_wait_for_work_that_the_trace_does_not_show_is_no_idle_time(work):
    Job().run(work, lambda job, _: (job.launch(10 * MS), job.wait(at_least=30 * MS)))
    assert parts(work)["unknown"] == pytest.approx(2000 * MS, rel=0.01)
    silent(work)


def test_the_warm_up_is_in_the_account_but_not_avoidable(work):
    Job().run(work, lambda job, number: job.step(10 * MS, 2000 * MS * (number < 2)), 20)
    assert parts(work)["host"] == pytest.approx(4000 * MS, rel=0.01)
    assert sum(row["avoidable_ns"] for row in work.json("time")) < MS
    silent(work)


def test_data_that_goes_to_the_host_and_back(work):
    def body(job, _):
        job.launch(5 * MS, name="first"), job.copy(MIB, TO_HOST), job.wait(), job.pause(9 * MS)
        job.copy(MIB), job.launch(5 * MS, name="second"), job.wait()

    Job().run(work, body)
    finding(work, "cpu-round-trip", "47%", severity="warning")


def test_a_step_that_frees_and_allocates(work):
    def body(job, _):
        job.launch(5 * MS), job.wait()
        job.lane.call("cudaFree", 1 << 40, lasts=2 * MS)
        job.lane.call("cudaMalloc", 8, MIB, outputs=[(1 << 40).to_bytes(8, "little")], lasts=3 * MS)

    Job().run(work, body)
    finding(work, "allocation-stall", "50%", "frees memory", severity="warning")


@pytest.mark.parametrize("every", [1, 10**6])
def test_a_step_that_makes_its_own_handle(work, every):
    def body(job, number):
        if number % every == 0:
            job.lane.call("cublasCreate_v2", 8, outputs=[(1 << 40).to_bytes(8, "little")], lasts=4 * MS)
        job.launch(5 * MS), job.wait()
        if number % every == 0:
            job.lane.call("cublasDestroy_v2", 1 << 40, lasts=MS)

    Job().run(work, body)
    if every == 1:
        assert "once" in finding(work, "allocation-stall", "50%", "handles", severity="warning")["fix"]
    else:
        silent(work)


def write_ranks(work, lateness):
    """Each collective moves 100 MB in 10 ms, once the last rank has come. The ranks take turns in being late."""
    for rank in range(2):
        profile = Profile(rank)
        for step in range(8):
            late = lateness * (step % 2 == rank)
            with profile.scope(f"ProfilerStep#{step}"):
                profile.launch("work", 10_000 + late)
                with profile.scope("nccl:all_reduce", **{"Input Dims": [[25_000_000]], "Input type": ["float"]}):
                    profile.launch("ncclKernel", 10_000 + lateness - late)
                profile.wait()
        profile.write(work.path / f"{rank}.json")
    work.gputrace("import", "0.json", "1.json")


@pytest.mark.parametrize(("lateness", "words"), [(0, "moving the data"), (40_000, "waiting for other ranks")])
def test_a_slow_link_is_told_from_late_ranks(work, lateness, words):
    write_ranks(work, lateness)
    finding(work, "communication-bound", words, "10 GB/s", severity="warning")
    rows = [row for row in work.json("time") if row["collective"]]
    assert [(row["rank"], row["bytes"], row["gb_per_s"]) for row in rows] == [(0, 10**8, 10), (1, 10**8, 10)]
    assert parts(work)["communication"] and "on average over 2 processes" in work.gputrace("time").stdout


def write_copies(work, direction):
    profile = Profile()
    for step in range(5):
        with profile.scope(f"ProfilerStep#{step}"):
            profile.copy(f"{direction} -> Device)", 10**8, 5000), profile.launch(length=5000), profile.wait()
    work.gputrace("import", profile.write(work.path / "trace.json"), "-o", work.traces)


def test_copies_that_nothing_hides(work):
    write_copies(work, "HtoD (Pinned")
    finding(work, "copy-bound", "5.00 ms on average", severity="warning")


def test_copies_within_a_device_are_its_work(work):
    write_copies(work, "DtoD (Device")
    assert work.json("diagnose") == []


def test_the_other_views_open_with_it(work):
    Job().run(work, mixed, 20)
    (summary,) = work.json("summary")
    assert {row["part"]: row["time_ns"] for row in summary["time"]} == parts(work)
    text = work.gputrace("summary").stdout
    assert text.index("Where the steps' time went") < text.index("Devices")
    assert "host 57%, compute 29%, communication 14%" in work.gputrace("watch", "--once").stdout
    metrics = work.gputrace("export", "--format", "prometheus", "-o", "-").stdout
    assert 'part="host"} 0.57' in metrics


def test_diff_has_the_stalls_that_the_median_step_lacks(work):
    Job().run(work, lambda job, number: job.step(10 * MS, 200 * MS * (number > 50 and number % 10 == 5)))
    rows = work.json("diff", "--steps", "10-49", "--bad-steps", "50-89", work.traces)
    assert [(row["name"], row["good"], row["bad"]) for row in rows if row["kind"] == "part"] == [("host", 0, 20 * MS)]


def test_the_account_is_a_table_of_the_export(work):
    write_ranks(work, 40_000)
    work.gputrace("export", "--format", "sqlite", "-o", "run.db")
    rows = sqlite3.connect(work.path / "run.db").execute("select rank, part, time_ns from time").fetchall()
    assert rows and rows == [(row["rank"], row["part"], row["time_ns"]) for row in work.json("time")]
