"""Device times far past CUPTI's first stretch, with the costs and the events of real hardware."""

import signal

import pytest
import simulator
import timed

HELPERS = r"""
void go(CUfunction function, CUstream on) { OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, 0, 0)); }
long now(void) { struct timespec at; clock_gettime(CLOCK_MONOTONIC, &at); return at.tv_sec * 1000000000L + at.tv_nsec; }
void think(long ns) { for (long end = now() + ns; now() < end;) continue; }
CUgraph capture(CUfunction function, int count, CUstream on) {
    CUgraph graph;
    OK(cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < count; i++) go(function, on);
    OK(cuStreamEndCapture(on, &graph));
    return graph;
}
CUgraphExec ready(CUgraph graph) { CUgraphExec made; OK(cuGraphInstantiateWithFlags(&made, graph, 0)); return made; }
"""
OPENING = r"""
CUfunction tiny = named("tiny"), small = named("small"), big = named("big"), rare = named("rare");
CUfunction head = named("head"), tail = named("tail");
CUstream stream = new_stream(), other = new_stream(); int steps = atoi(argv[1]);
"""
MODEL = """go(head, stream);
    for (int i = 0; i < 10; i++) { go(big, stream); go(small, stream); go(small, stream); go(tiny, stream); }
    go(tail, stream);"""
JOBS = {
    "host-bound": """for (int step = 0; step < steps; step++) {
        go(head, stream);
        for (int i = 0; i < 40; i++) { think(15000); go(tiny, stream); think(15000); go(small, stream); }
        go(tail, stream); OK(cuStreamSynchronize(stream)); }""",
    "device-bound": f"""for (int step = 0; step < steps; step++) {{
        {MODEL} if (step % 10 == 0) go(rare, stream); OK(cuStreamSynchronize(stream)); }}""",
    "graph": f"""CUgraph graph; CUgraphExec whole;
        for (int round = 0; round < 9; round++) {{ if (round == 8) OK(cuStreamBeginCapture(stream, 0)); {MODEL} }}
        OK(cuStreamEndCapture(stream, &graph)); whole = ready(graph);
        for (int step = 0; step < steps; step++) {{
            OK(cuGraphLaunch(whole, stream)); go(tiny, stream); OK(cuStreamSynchronize(stream)); }}""",
    "multi-stream": """for (int step = 0; step < steps; step++) {
        for (int i = 0; i < 10; i++) { go(big, stream); go(big, other); go(small, stream); go(small, other); }
        OK(cuCtxSynchronize()); }""",
    "never-waiting": f"for (int step = 0; step < steps; step++) {{ {MODEL} }} OK(cuCtxSynchronize());",
}
KERNELS = "tiny:4us:20,small:12us:40,big:200us:30,rare:1ms:20,*:6us"
SHORT_STRETCH = {"GPUTRACE_CUPTI_RECORDS": 3000, "GPUTRACE_FULL_CALLS": 5000}


def run(work, timing, *arguments, **settings):
    settings = {"kernels": KERNELS, "costs": "real"} | settings
    return timed.run(work, timing, *map(str, arguments), env=SHORT_STRETCH, **settings)


def build(work, main, before="", **options):
    timed.build(work, OPENING + main, HELPERS + before, **options)


def launches(work):
    return {name: row["launches"] for name, row in timed.kernels(work).items()}


def true_launches(work):
    return {name: count for name, (count, _) in timed.simulated_figures(work).items() if count}


def findings(work):
    return work.json("diagnose")


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("timing", ["auto", "sampled"])
@pytest.mark.parametrize("job", JOBS)
def test_totals_stay_true(work, job, timing, seed):
    build(work, JOBS[job])
    run(work, timing, 800, seed=seed)
    truth, rows = timed.simulated_figures(work), timed.kernels(work)
    assert launches(work) == true_launches(work)
    whole = sum(ns for _, ns in truth.values())
    for name, (count, ns) in truth.items():
        most = 1.05 if timing == "auto" else 1.1 if ns > 100_000 * count else 1.5
        assert ns <= whole / 100 or 1 / most <= rows[name]["device_ns"] / ns <= most, (name, rows[name], ns)
    assert rows["small"]["source"] == "sampled"
    records = simulator.report(work)["calls"].get("cuEventRecord", 0)
    assert records == 0 if timing == "auto" else 0 < records < 2 * sum(true_launches(work).values()) / 4


@pytest.mark.parametrize("timing", ["auto", "sampled"])
@pytest.mark.parametrize(("job", "expected"), [("host-bound", ["launch-bound"]), ("device-bound", []), ("graph", [])])
def test_a_steady_job_has_the_same_findings_at_any_length(work, job, expected, timing):
    build(work, JOBS[job])
    for steps in (1300, 2600):
        run(work, timing, steps)
        assert [finding["id"] for finding in findings(work)] == expected


@pytest.mark.parametrize(
    ("job", "timing"),
    [("device-bound", "auto"), ("device-bound", "sampled"), ("graph", "auto"), ("never-waiting", "auto")],
)
def test_a_late_slowdown_is_found_with_its_kernel(work, job, timing):
    build(work, JOBS[job])
    run(work, timing, 1000, kernels="small:12us:40:14000:200us," + KERNELS)
    first = findings(work)[0]
    # With no wait, only a window says where the device is.
    assert first["id"] == "slowdown" and 680 < first["step"] < (900 if job == "never-waiting" else 720)
    assert any("The kernel small went from" in line for line in first["evidence"]), first["evidence"]


@pytest.mark.parametrize("timing", ["auto", "sampled"])
def test_estimates_never_add_up_to_much_more_than_the_time_that_passed(work, timing):
    """A kernel becomes a hundred times as fast, and is called that much more often before this is measured."""
    build(work, "for (int i = 1; i <= steps; i++) { go(big, stream); if (i % 10 == 0) OK(cuCtxSynchronize()); }")
    run(work, timing, 60_000, kernels="big:300us:0:5000:3us")
    assert timed.kernels(work)["big"]["device_ns"] < 1.1 * timed.summary(work)["devices"][0]["span_ns"]


@pytest.mark.parametrize("timing", ["auto", "sampled"])
def test_a_device_is_not_idle_while_the_host_waits_for_it(work, timing):
    build(work, "for (int i = 1; i <= steps; i++) { go(tiny, stream); if (i % 50 == 0) OK(cuCtxSynchronize()); }")
    run(work, timing, 40_000, kernels="tiny:4us:0:39991:100ms")
    (device,) = timed.summary(work)["devices"]
    assert device["busy_ns"] > 1_000_000_000
    assert all(gap["duration_ns"] < 900_000_000 for gap in device["idle_gaps"])


def test_work_that_runs_once_late_in_a_run_is_measured(work):
    build(work, JOBS["device-bound"] + 'launch("once", stream); OK(cuCtxSynchronize())')
    run(work, "auto", 400, kernels="once:7ms," + KERNELS)
    assert timed.figures(work)["once"] == (1, 1, 7_000_000)


def test_cupti_is_off_for_most_of_a_run_and_comes_back(work):
    build(work, JOBS["host-bound"])
    run(work, "auto", 1500)
    timeline = work.json("summary")[0]["timing"]
    assert [source["source"] for source in timeline["sources"]] == ["cupti", "sampled"] and timeline["lost"] == 0
    calls = simulator.report(work)["calls"]
    assert calls["cuptiActivityDisable"] >= 2 * 4 and "cuptiUnsubscribe" not in calls
    assert calls["cuptiActivityGetNextRecord"] < sum(true_launches(work).values()) * 0.7


@pytest.mark.parametrize("timing", ["auto", "sampled"])
def test_sizes_that_never_come_again_still_get_times(work, timing):
    main = """for (int i = 1; i <= steps; i++) {
        OK(cuLaunchKernel(small, i, 1, 1, 1, 1, 1, 0, stream, 0, 0)); if (i % 50 == 0) OK(cuCtxSynchronize()); }"""
    build(work, main)
    run(work, timing, 240_000, kernels="small:12us")
    assert timed.kernels(work)["small"]["device_ns"] == pytest.approx(240_000 * 12_000, rel=0.15)
    calls = simulator.report(work)["calls"]
    assert calls.get("cuEventRecord", 0) < 2 * 30_000 and calls.get("cuptiActivityGetNextRecord", 0) < 130_000


GRAPHS = r"""
CUgraph captured[2]; pthread_barrier_t barrier;
void *capture_beside_another(void *index) {
    OK(cudaSetDevice(0));
    CUstream own = new_stream(); CUfunction function = named(index ? "second" : "first");
    OK(cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    for (int i = 0; i < 3; i++) { go(function, own); pthread_barrier_wait(&barrier); }
    OK(cuStreamEndCapture(own, &captured[(long)index]));
    return 0;
}"""
REPLAYS = r"""
pthread_barrier_init(&barrier, 0, 2); on_threads(2, capture_beside_another);
CUgraph clone, parent = capture(tiny, 2, stream); CUgraphNode node;
OK(cuGraphClone(&clone, captured[0])); OK(cuGraphDestroy(captured[0]));
OK(cuGraphAddChildGraphNode(&node, parent, 0, 0, captured[1]));
CUgraphExec all[] = {ready(clone), ready(parent), ready(captured[1])};
for (int step = 0; step < steps; step++) {
    for (int i = 0; i < 3; i++) if (i < 2 || step % 3 == 0) OK(cuGraphLaunch(all[i], stream));
    OK(cuStreamSynchronize(stream));
    if (step == steps / 2) { OK(cuGraphExecDestroy(all[0])); all[0] = ready(capture(small, 5, stream)); }
}"""


@pytest.mark.parametrize(("timing", "quirk"), [("auto", ""), ("auto", "stale-graph-ids"), ("sampled", ""), ("off", "")])
def test_a_graphs_kernels_count_at_every_replay(work, timing, quirk):
    build(work, REPLAYS, GRAPHS)
    run(work, timing, 12_000, kernels="first:5us,second:9us,tiny:2us,small:3us", cupti=quirk)
    assert launches(work) == true_launches(work)
    if timing == "auto":
        told = {name: row["device_ns"] for name, row in timed.kernels(work).items()}
        assert told == pytest.approx(
            {name: ns for name, (_, ns) in timed.simulated_figures(work).items() if ns}, rel=0.01
        )
    else:
        assert timed.kernels(work)["tiny"]["device_ns"] is None


def test_a_busy_job_that_is_killed_loses_only_its_last_second(work):
    main = """CUevent done[2]; OK(cuEventCreate(done, 2)); OK(cuEventCreate(done + 1, 2));
    for (int i = 0; i < steps; i++) {
        go(big, stream); OK(cuEventRecord(done[i % 2], stream)); if (i) OK(cuEventSynchronize(done[!(i % 2)])); }
    raise(SIGKILL)"""
    build(work, main)
    environment = simulator.settings(work, kernels="big:100ms")
    assert work.run("./app", "30", env=environment).returncode == -signal.SIGKILL
    assert timed.kernels(work)["big"]["timed_launches"] >= 19


@pytest.mark.parametrize("is_in_window", [False, True])
def test_a_profiler_gets_cupti_late_in_a_run(work, is_in_window):
    opener = 'launch("new", stream); OK(cuCtxSynchronize());' if is_in_window else ""
    build(work, JOBS["device-bound"] + opener + "profile();" + JOBS["device-bound"], timed.RIVAL, libraries=["cupti"])
    assert run(work, "auto", 300).stdout.split()[0] == "medium"
    assert timed.sources(work)[-1] == ("sampled", "the program uses CUPTI itself")
    assert timed.kernels(work)["big"]["device_ns"] == pytest.approx(timed.simulated_figures(work)["big"][1], rel=0.1)


def test_a_thread_never_asks_about_events_that_a_free_holds(work):
    before = r"""
    void *memory;
    void *free_it(void *unused) { OK(cudaSetDevice(0)); OK(cudaFree(memory)); return 0; }"""
    main = r"""pthread_t thread; OK(cudaMalloc(&memory, 256)); go(rare, stream);
    pthread_create(&thread, 0, free_it, 0); usleep(300000);
    long start = now(); go(tiny, other); go(tiny, other); printf("%ld", now() - start); pthread_join(thread, 0)"""
    build(work, main, before)
    assert int(run(work, "events", 0, kernels="rare:2s").stdout) < 1_000_000_000


def test_a_graph_of_many_kernels_from_one_line_keeps_them_all(work):
    main = """CUfunction all[] = {tiny, small, big, rare, head, tail}; CUgraph graph;
    OK(cuStreamBeginCapture(stream, 0));
    for (int i = 0; i < 200; i++) go(all[i * i / 3 % 6], stream);
    OK(cuStreamEndCapture(stream, &graph)); OK(cuGraphLaunch(ready(graph), stream)); OK(cuCtxSynchronize())"""
    build(work, main)
    run(work, "off", 0)
    assert launches(work) == true_launches(work)


@pytest.mark.parametrize("timing", ["auto", "sampled"])
def test_a_graph_that_is_updated_in_a_window_is_not_mixed_with_what_it_was(work, timing):
    main = """CUgraphExec made = ready(capture(big, 10, stream)); CUgraphExecUpdateResultInfo result;
    for (int step = 0; step < steps; step++) {
        OK(cuGraphLaunch(made, stream)); OK(cuStreamSynchronize(stream));
        if (step == 200) OK(cuGraphExecUpdate(made, capture(small, 10, stream), &result)); }"""
    build(work, main)
    run(work, timing, 3000, kernels="big:100us,small:12us")
    assert launches(work) == true_launches(work)
    assert timed.kernels(work)["big"]["device_ns"] == pytest.approx(2010 * 100_000, rel=0.1)


def test_a_graphs_records_may_come_in_any_order(work):
    build(work, JOBS["graph"])
    run(work, "auto", 800, cupti="reordered")
    assert launches(work) == true_launches(work)


@pytest.mark.parametrize("cold", ["tiny", "rare"])
def test_a_kernel_without_a_warm_up_has_no_time_and_takes_none_from_the_rest(work, cold):
    main = f"""for (int i = 0; i < 20; i++) go(big, stream);
    CUgraph graph = capture(big, 5, stream); CUgraphNode node;
    OK(cuGraphAddChildGraphNode(&node, graph, 0, 0, capture({cold}, 1, stream))); CUgraphExec made = ready(graph);
    for (int step = 0; step < steps; step++) OK(cuGraphLaunch(made, stream));
    OK(cuCtxSynchronize())"""
    build(work, main)
    run(work, "sampled", 100, kernels="big:1ms,rare:5ms,tiny:4us")
    count = 520 if cold == "tiny" else 20
    assert timed.figures(work) == {"big": (520, count, pytest.approx(count * 1e6, rel=0.1)), cold: (100, 0, None)}


@pytest.mark.parametrize("timing", ["auto", "cupti"])
def test_many_kinds_behind_a_long_kernel_do_not_pass_for_records_that_stopped(work, timing):
    """Each kind takes the full path once in 256 calls, and all of them in the same step."""
    main = """for (int step = 0; step < steps; step++) {
        if (step > 254 && step < 262) go(rare, stream);
        for (int i = 1; i <= 900; i++) OK(cuLaunchKernel(tiny, i, 1, 1, 1, 1, 1, 0, stream, 0, 0));
        OK(cuCtxSynchronize()); }"""
    build(work, main)
    environment = {"GPUTRACE_FULL_CALLS": 1000, "GPUTRACE_CUPTI_RECORDS": 300_000}
    timed.run(work, timing, "270", env=environment, kernels="rare:50ms,tiny:100ns")
    assert timed.sources(work) == [("cupti", None)]


THREE_KERNELS = r"""
#include <cuda.h>
CUfunction functions[3];
int cublasSgemm_v2(void) {
    for (int i = 0; i < 3; i++) cuLaunchKernel(functions[i], 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
    return 0;
}"""


def test_a_call_whose_records_come_in_two_buffers_is_estimated_whole(work):
    work.compile(
        "libcublas.so.12", THREE_KERNELS, "-shared", "-fPIC", "-Wl,-soname,libcublas.so.12", *simulator.flags()
    )
    main = """extern CUfunction functions[3]; functions[0] = head, functions[1] = small, functions[2] = tail;
    float one = 1;
    for (int step = 0; step < steps; step++) {
        for (int m = 1; m <= 300; m++) OK(cublasSgemm(0, 0, 0, m, 8, 8, &one, 0, m, 0, 8, &one, 0, m));
        OK(cuCtxSynchronize()); }"""
    source = f"{timed.COMMON}int main(int argc, char **argv) {{ OK(cudaFree(0)); {OPENING} {main} }}"
    work.compile(
        "app", source, work.path / "libcublas.so.12", f"-Wl,-rpath,{work.path}", *simulator.flags("cuda", "cudart")
    )
    run(work, "auto", 20, kernels="*:100us")
    assert [op["device_ns"] for op in work.json("ops")] == [pytest.approx(20 * 300_000, rel=0.05)] * 300


def test_a_handler_that_exits_from_inside_the_tracer_still_ends_cupti(work):
    main = """go(rare, stream); OK(cuCtxSynchronize()); signal(SIGALRM, exit); alarm(1); capture(tiny, 1, stream)"""
    build(work, main)
    run(work, "auto", 0, kernels="rare:1ms", cupti="late", inject="cuStreamIsCapturing:1+:hang", status=signal.SIGALRM)
    assert timed.figures(work)["rare"] == (1, 1, 1_000_000)


@pytest.mark.parametrize("quirk", ["", "stale-graph-ids"])
def test_records_of_a_long_queue_of_graphs_may_come_in_the_next_window(work, quirk):
    main = """CUgraphExec made = ready(capture(small, 100, stream));
    for (int step = 0; step < steps; step++) {
        OK(cuGraphLaunch(made, stream)); if (step == 1850) go(rare, stream); }
    OK(cuCtxSynchronize())"""
    build(work, main)
    run(work, "auto", 4000, kernels="small:6us", cupti=quirk)
    assert launches(work) == true_launches(work)


def test_a_sample_behind_a_stalled_kernel_leaves_no_idle_gap(work):
    """The long kernel is due for a sample in every step, and its time is read before the wait returns."""
    main = """for (int i = 1; i <= steps; i++) {
        go(tiny, stream); if (i % 10 == 0) { go(rare, stream); OK(cuCtxSynchronize()); } }"""
    build(work, main)
    run(work, "sampled", 4000, kernels="tiny:4us:0:3999:500ms,rare:3ms")
    (device,) = timed.summary(work)["devices"]
    assert all(gap["duration_ns"] < 400_000_000 for gap in device["idle_gaps"])
