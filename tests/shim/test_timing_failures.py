"""Whatever goes wrong with device timing, the program runs on, launches are counted, and the trace says why."""

import pytest
import timed
from harness import fetched, without_a_driver
from timed import planted

TWENTY = 'for (int i = 0; i < 20; i++) launch(i % 2 ? "quick" : "medium", 0); OK(cuCtxSynchronize())'
UNTIMED = {"quick": (10, 0, None), "medium": (10, 0, None)}


@pytest.mark.parametrize("quirk", ["late", "reordered", "nameless", "late,reordered,nameless"])
def test_odd_deliveries_change_nothing(work, quirk):
    main = 'for (int i = 0; i < 3000; i++) launch(i % 100 ? "quick" : "medium", 0); OK(cuCtxSynchronize())'
    timed.build(work, main)
    timed.run(work, "auto", cupti=quirk)
    assert timed.figures(work) == planted("cupti", quick=2970, medium=30)


def test_start_times_survive_the_clock_of_wsl(work):
    timed.build(work, TWENTY)
    timed.run(work, "cupti", cupti="wsl")
    (device,) = timed.summary(work)["devices"]
    assert device["busy_ns"] == pytest.approx(10 * (4_000 + 250_000), rel=0.01)


@pytest.mark.parametrize("setting", ["cupti_zero_every", "cupti_drop_every"])
def test_lost_records_are_counted(work, setting):
    timed.build(work, TWENTY)
    timed.run(work, "auto", **{setting: 4})
    assert timed.figures(work) == planted("cupti", medium=10) | {"quick": (10, 5, 20_000)}
    assert timed.summary(work)["timing"]["lost"] == 5
    shown = work.gputrace("kernels")
    assert "≥ 20.0 µs" in shown.stdout and "5 device timings were lost" in shown.stderr


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cupti": "busy"}, "another tool has CUPTI"),
        (
            {"inject": "cuptiActivityEnable:2:41"},
            "CUPTI refused with status 41 (CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED)",
        ),
        ({"env": {"GPUTRACE_CUPTI": "absent.so"}}, "GPUTRACE_CUPTI names no libcupti that loads"),
    ],
)
def test_events_stand_in_for_cupti_unless_it_was_demanded(work, settings, reason):
    timed.build(work, TWENTY)
    timed.run(work, "auto", **settings)
    assert (timed.sources(work), timed.figures(work)) == ([("sampled", reason)], planted("events", quick=10, medium=10))
    timed.run(work, "cupti", **settings)
    assert (timed.sources(work), timed.figures(work)) == ([("none", reason)], UNTIMED)
    assert f"Device time is unknown: {reason}." in work.gputrace("kernels").stdout


@pytest.mark.parametrize(
    ("timing", "env", "reason"),
    [
        ("off", {}, "GPUTRACE_TIMING is off"),
        ("auto", {"NSYS_PROFILING_SESSION_ID": 1}, "a profiler such as Nsight is attached"),
    ],
)
def test_without_timing_no_time_is_made_up(work, timing, env, reason):
    timed.build(work, TWENTY)
    timed.run(work, timing, env=env)
    assert (timed.sources(work), timed.figures(work)) == ([("none", reason)], UNTIMED)
    (device,) = timed.summary(work)["devices"]
    assert (device["busy_ns"], device["idle_gaps"], device["source"]) == (None, None, "none")
    assert reason in work.gputrace("kernels", "--json").stderr


def test_events_take_over_after_a_fatal_error(work):
    timed.build(work, TWENTY)
    timed.run(work, "auto", cupti_fatal_after=8)
    assert timed.sources(work) == [("cupti", None), ("sampled", "CUPTI reported a fatal error: simulated fatal error")]
    assert timed.figures(work) == {"quick": (10, 6, 24_000), "medium": (10, 6, 1_500_000)}


@pytest.mark.parametrize("earlier", [0, 2])
def test_the_programs_own_profiler_gets_cupti(work, earlier):
    main = f'for (int i = 0; i < {earlier}; i++) launch("medium", 0); OK(cuCtxSynchronize()); profile()'
    timed.build(work, main, timed.RIVAL, libraries=["cupti"])
    assert timed.run(work, "auto").stdout == "medium\n"
    assert timed.sources(work) == [("cupti", None)] * bool(earlier) + [("sampled", "the program uses CUPTI itself")]
    assert timed.figures(work) == planted("events", medium=earlier + 1)
    assert timed.kernels(work)["medium"]["source"] == "event"


def test_events_take_over_when_records_stop_coming(work):
    main = """CUfunction brief = named("brief");
    for (int i = 0; i < 200100; i++) OK(cuLaunchKernel(brief, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    OK(cuCtxSynchronize())"""
    timed.build(work, main)
    timed.run(work, "auto", cupti="late", kernels="brief:10ns")
    assert "records stopped coming" in timed.sources(work)[1][1]
    launches, with_time, _ = timed.figures(work)["brief"]
    assert launches == 200_100 and 200_000 <= with_time <= launches


@pytest.mark.parametrize("function", ["cuEventCreate", "cuEventRecord", "cuEventQuery", "cuEventElapsedTime"])
def test_failing_events_do_not_reach_the_program(work, function):
    timed.build(work, f"{TWENTY}; OK(cudaGetLastError())")
    timed.run(work, "events", inject=f"{function}:1+:2")
    assert timed.figures(work) == UNTIMED
    assert timed.summary(work)["timing"]["lost"] > 0


def bare_driver(work):
    """It has launches, and neither events nor names."""
    source = "int cuInit(int flags) { return 0; } int cuLaunchKernel() { return 0; }"
    work.library("lib/libcuda.so.1", source)
    main = "int main() { cuInit(0); return cuLaunchKernel(64L, 1, 1, 1, 1, 1, 1, 0, 0L, 0L, 0L); }"
    work.compile("app", main, "lib/libcuda.so.1", "-Wl,-rpath,$ORIGIN/lib")


def test_a_driver_that_lacks_functions(work):
    bare_driver(work)
    work.run_both_ways(env={"GPUTRACE_SYNC": 1})
    assert (timed.sources(work), timed.figures(work)) == ([("none", "the driver has no events")], {None: (1, 0, None)})


@without_a_driver
@pytest.mark.parametrize("stack", ["cuda11", "cuda12", "cuda13"])
def test_the_real_cupti_refuses_without_a_real_driver(work, stack):
    bare_driver(work)
    work.run_both_ways(env={"GPUTRACE_TIMING": "cupti", "GPUTRACE_CUPTI": fetched(stack) / "lib/libcupti.so"})
    ((source, reason),) = timed.sources(work)
    assert source == "none" and reason.startswith("CUPTI refused with status")
