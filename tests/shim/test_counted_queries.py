"""Idle queries are counted, and recorded only when they say something."""

import pytest
import simulator
import timed

ASK = "void *ask(void *unused) { int device; for (int i = 0; i < 50000; i++) OK(cudaGetDevice(&device)); return 0; }"


def totals(work, function, *selection):
    (summary,) = work.json("summary", *selection)
    return next((row["calls"], row["errors"]) for row in summary["functions"] if row["function"] == function)


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise(SIGKILL)", -9), ("_exit(0)", 0)])
@pytest.mark.parametrize("cap", ["0", "1M"])
def test_counts_are_exact_over_threads(work, ending, status, cap):
    busy = "for (int i = 0; i < 200000; i++) OK(cudaSetDevice(0))"
    timed.build(work, f"on_threads(3, ask); {busy}; on_threads(3, ask); ask(0); {ending}", ASK)
    timed.run(work, "off", status=status, env={"GPUTRACE_MAX_SIZE": cap})
    assert totals(work, "cudaGetDevice") == (350_000, 0)
    assert len(work.calls("cudaGetDevice")) < 10


def test_a_forked_child_counts_only_its_own(work):
    main = r"""
    for (int i = 0; i < 700; i++) cudaGetErrorName(0);
    pid_t child = fork();
    for (int i = 0; i < (child ? 20 : 3); i++) cudaGetErrorName(0);
    if (child) { wait(0); printf("%d %d", getpid(), child); }"""
    timed.build(work, main)
    pids = timed.run(work, "off").stdout.split()
    files = [next(work.traces.rglob(f"*.{pid}.*gtrace")) for pid in pids]
    assert [totals(work, "cudaGetErrorName", file) for file in files] == [(720, 0), (3, 0)]


def test_a_query_that_fails_is_recorded_with_its_arguments(work):
    main = 'int value; for (int i = 0; i < 100; i++) printf("%d", cudaDeviceGetAttribute(&value, 16, i == 60 ? 9 : 0))'
    timed.build(work, main)
    work.run_both_ways()
    (call,) = work.json("calls", "--function", "cudaDeviceGetAttribute", "--failed")
    assert (call["status_name"], call["args"]["device"], call["depth"]) == ("cudaErrorInvalidDevice", 9, 0)
    assert totals(work, "cudaDeviceGetAttribute") == (100, 1)


@pytest.mark.parametrize(("action", "status"), [("segv", -11), ("abort", -6)])
@pytest.mark.parametrize("nth", [1, 500])
def test_a_crash_inside_a_query_is_named(work, action, status, nth):
    timed.build(work, "ask(0)", ASK)
    timed.run(work, "off", status=status, inject=f"cudaGetDevice:{nth}:{action}")
    (crash,) = work.json("crash")
    assert crash["call"]["function"] == "cudaGetDevice"
    assert totals(work, "cudaGetDevice")[0] == nth


def test_a_crash_after_a_query_is_not_laid_on_it(work):
    timed.build(work, "ask(0); *(volatile int *)8 = 0", ASK)
    timed.run(work, "off", status=-11)
    assert not work.json("crash")[0].get("call")


def test_all_can_be_recorded(work):
    timed.build(work, "ask(0)", ASK)
    timed.run(work, "off", env={"GPUTRACE_RECORD": "all"})
    assert len(work.calls("cudaGetDevice")) == totals(work, "cudaGetDevice")[0] == 50_000


def test_nothing_is_counted_in_a_pause(work):
    timed.build(work, "ask(0); cudaProfilerStart(); ask(0); cudaProfilerStop(); ask(0)", ASK)
    timed.run(work, "off", env={"GPUTRACE_PAUSED": 1})
    assert totals(work, "cudaGetDevice") == (50_000, 0)


@pytest.mark.parametrize("poll", ["cudaEventQuery(event)", "cuEventQuery(event)", "cudaStreamQuery(0)"])
def test_polls_that_find_the_work_unfinished_are_counted(work, poll):
    main = f"""CUevent event; OK(cuEventCreate(&event, 0)); launch("long", 0); OK(cuEventRecord(event, 0));
    long polls = 1;
    while ({poll} == 600) polls++;
    printf("%ld", polls)"""
    timed.build(work, main)
    polls, function = int(timed.run(work, "off", kernels="long:100ms").stdout), poll.split("(")[0]
    assert totals(work, function) == (polls, 0)
    recorded = work.calls(function)
    assert (recorded[0]["status"], recorded[-1]["status"]) == (600, 0) and len(recorded) < polls / 20
    if function == "cudaEventQuery":
        assert totals(work, "cuEventQuery")[0] == simulator.report(work)["internal_calls"]["cuEventQuery"]
