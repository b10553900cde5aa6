"""Sampled events, and the end of CUPTI's first stretch."""

import pytest
import simulator
import timed
from timed import planted

LAUNCH = "void go(CUfunction function, CUstream on) { OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, 0, 0)); }"


def test_each_graph_is_timed_as_a_whole(work):
    main = r"""
    CUfunction usual = named("usual"), long_one = named("long");
    CUstream stream = new_stream(); CUgraph graph; CUgraphExec both[2];
    for (int i = 0; i < 2; i++) {
        OK(cuStreamBeginCapture(stream, 0)); go(usual, stream); go(i ? long_one : usual, stream);
        OK(cuStreamEndCapture(stream, &graph)); OK(cuGraphInstantiateWithFlags(&both[i], graph, 0));
    }
    for (int i = 0; i < 5000; i++) {
        OK(cuGraphLaunch(both[i % 50 == 0], stream));
        if (i % 20 == 0) OK(cuCtxSynchronize());
    }
    OK(cuCtxSynchronize())"""
    timed.build(work, main, LAUNCH)
    timed.run(work, "sampled", kernels="usual:2us:20,long:200us:20")
    totals = timed.summary(work)["timed_work"]
    truth = sum(device_ns for _, device_ns in timed.simulated_figures(work).values())
    assert (totals["whole_calls"]["count"], totals["kernels"]["count"]) == (100, 9800), "one has only one kernel"
    assert totals["whole_calls"]["device_ns"] + totals["kernels"]["device_ns"] == pytest.approx(truth, rel=0.1)


def test_sampling_breaks_no_rule_of_capture(work):
    before = r"""
    CUfunction quick; volatile int done; long launched;
    void *bystander(void *unused) {
        OK(cudaSetDevice(0));
        for (CUstream own = new_stream(); !done; launched++) go(quick, own);
        return 0;
    }"""
    main = r"""
    pthread_t thread; CUgraph graph; CUgraphExec executable; CUstream stream = new_stream(), forked = new_stream();
    CUevent fork, join; OK(cuEventCreate(&fork, 0)); OK(cuEventCreate(&join, 0));
    quick = named("quick"); CUfunction inside = named("inside");
    pthread_create(&thread, 0, bystander, 0);
    for (int i = 0; i < 900; i++) {
        int captures = i % 3 == 2; size_t nodes;
        if (captures) OK(cuStreamBeginCapture(stream, i / 3 % 3));
        OK(cuEventRecord(fork, stream)); OK(cuStreamWaitEvent(forked, fork, 0));
        go(inside, stream); go(inside, forked);
        OK(cuEventRecord(join, forked)); OK(cuStreamWaitEvent(stream, join, 0));
        if (!captures) { OK(cuStreamSynchronize(stream)); continue; }
        OK(cuStreamEndCapture(stream, &graph)); OK(cuGraphGetNodes(graph, 0, &nodes)); OK(nodes != 2);
    }
    done = 1; pthread_join(thread, 0); OK(cuCtxSynchronize())"""
    timed.build(work, main, LAUNCH + before)
    timed.run(work, "sampled", kernels="quick:100ns,inside:5us")
    row = timed.kernels(work)["inside"]
    assert (row["launches"], row["captured"], row["device_ns"]) == (1200, 600, pytest.approx(1200 * 5000, rel=0.1))


@pytest.mark.parametrize("timing", ["sampled", "events"])
def test_busy_shares_and_idle_gaps_need_no_cupti(work, timing):
    main = r"""
    CUfunction medium = named("medium");
    for (int burst = 0; burst < 4; burst++) {
        for (int i = 0; i < 200; i++) go(medium, 0);
        OK(cuCtxSynchronize());
        if (burst == 2) usleep(200000);
    }"""
    timed.build(work, main, LAUNCH)
    timed.run(work, timing)
    (device,) = timed.summary(work)["devices"]
    assert device["busy_ns"] == pytest.approx(800 * 250_000, rel=0.05)
    assert 0.2 < device["busy_share"] < 0.52
    assert device["idle_gaps"][0]["duration_ns"] > 190_000_000


MANY = r"""
CUfunction quick = named("quick"), medium = named("medium");
for (int i = 0; i < 6000; i++) {
    go(i % 100 ? quick : medium, 0);
    if (i % 500 == 0) { OK(cuCtxSynchronize()); usleep(atoi(argv[1])); }
}
OK(cuCtxSynchronize())"""


@pytest.mark.parametrize(("quirks", "pause_us"), [("", 0), ("", 100_000), ("reordered", 100_000)])
def test_a_run_past_the_budget_of_cupti_has_no_gap(work, quirks, pause_us):
    timed.build(work, MANY, LAUNCH)
    timed.run(work, "auto", str(pause_us), env={"GPUTRACE_CUPTI_RECORDS": 1000}, cupti=quirks)
    assert [source for source, _ in timed.sources(work)] == ["cupti", "sampled"]
    assert timed.figures(work) == planted("auto", quick=5940, medium=60)
    assert timed.summary(work)["timing"]["lost"] == 0


def test_library_work_and_graphs_count_once_across_the_end_of_the_budget(work):
    main = r"""
    cublasHandle_t blas; float one = 1, *memory; CUstream stream = new_stream(); CUgraph graph; CUgraphExec executable;
    OK(cudaMalloc((void **)&memory, 1 << 20)); OK(cublasCreate(&blas));
    OK(cuStreamBeginCapture(stream, 0)); launch("quick", stream); launch("quick", stream);
    OK(cuStreamEndCapture(stream, &graph)); OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 2000; i++) {
        OK(cublasSgemm(blas, 0, 0, 8, 8, 8, &one, memory, 8, memory, 8, &one, memory, 8));
        OK(cudaGraphLaunch(executable, stream)); OK(cudaMemsetAsync(memory, 0, 16, stream));
    }
    OK(cuCtxSynchronize())"""
    timed.build(work, main, libraries=["cublas"])
    timed.run(work, "auto", env={"GPUTRACE_CUPTI_RECORDS": 1000}, kernels="*Sgemm*:1us,quick:4us")
    (op,) = work.json("ops")
    assert (op["calls"], op["timed_calls"], op["device_ns"]) == (2000, 2000, 2_000_000)
    totals = timed.summary(work)["timed_work"]
    assert totals["memsets"]["count"] == 2000
    assert (totals["kernels"]["count"], totals["kernels"]["device_ns"]) == (6000, 2000 * 9000)


def test_cupti_stops_when_its_records_come_back_untimed(work):
    timed.build(work, MANY, LAUNCH)
    timed.run(work, "auto", "150000", cupti_zero_every=1)
    assert timed.sources(work) == [("cupti", None), ("sampled", "CUPTI's records came back without times")]
    launches, with_time, _ = timed.figures(work)["quick"]
    assert launches == 5940 and with_time > 1000
    assert simulator.report(work)["calls"]["cuptiUnsubscribe"] == 1


@pytest.mark.parametrize("slow", ["cuptiActivityDisable", "cuptiActivityFlushAll"])
def test_a_slow_hand_over_leaves_the_programs_profiler_alone(work, slow):
    """The program profiles a second kernel after the shim's thread has woken."""
    main = r"""
    launch("quick", 0); OK(cuCtxSynchronize()); profile();
    usleep(800000); launch("slow", 0); OK(cuCtxSynchronize()); OK(cuptiActivityFlushAll(0))"""
    timed.build(work, main, timed.RIVAL, libraries=["cupti"])
    environment = simulator.settings(work, inject=f"{slow}:1:sleep:2400ms")
    assert work.run(env=environment).stdout.split()[-2:] == ["medium", "slow"]


@pytest.mark.parametrize("timing", ["cupti", "sampled"])
@pytest.mark.parametrize("family", ["cuda", "cu"])
def test_a_paused_job_records_the_windows_that_it_opens(work, timing, family):
    main = f"""
    for (int i = 0; i < 2; i++) {{
        launch("slow", 0); OK({family}ProfilerStart()); launch("medium", 0); OK({family}ProfilerStop());
    }}
    launch("quick", 0); OK(cuCtxSynchronize())"""
    timed.build(work, main, "#include <cudaProfiler.h>\n#include <cuda_profiler_api.h>")
    timed.run(work, timing, env={"GPUTRACE_PAUSED": 1})
    assert timed.figures(work) == planted(timing, medium=2)
    timed.run(work, timing)
    assert timed.figures(work) == planted(timing, slow=2, medium=2, quick=1)
