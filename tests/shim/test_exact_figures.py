"""Whatever the size cap drops or a pause leaves out, the figures agree with the simulator's and the program's own."""

import csv
import json
import re
import subprocess
from collections import Counter, defaultdict

import pytest
import simulator
import timed
from harness import ROOT

CONVOLUTION_NS, PRODUCT_NS = 700, 300
PLANTED = ",".join(
    [f"kernel{i}:{100 + 50 * i}ns" for i in range(8)] + [f"*conv_fwd*:{CONVOLUTION_NS}ns", f"*Sgemm*:{PRODUCT_NS}ns"]
)
CAPPED, PAUSED = {"GPUTRACE_MAX_SIZE": "1M"}, {"GPUTRACE_PAUSED": 1}
SHORT = {"GPUTRACE_FULL_CALLS": 1000}
WITH_OUTBOX = {"GPUTRACE_MAX_SIZE": "4M"}
# The argument that tells a function's failures apart, and its value in the Nth.
FAILURES = {
    "cudaMalloc": ("size", lambda n: 2**40 + n),
    "cudaSetDevice": ("device", lambda n: 100 + n),
    "cudnnSetTensor4dDescriptor": ("n", lambda n: -n),
}


def build(work):
    libraries = simulator.flags("cuda", "cudart", "cublas", "cudnn")
    work.compile("app", ROOT / "tests/shim/random_job.c", *libraries)


def threads_of(seed):
    return 1 + seed // 2 % 3


def run_job(work, seed, timing, env, steps=60_000):
    """Returns the program's own totals, as lists of pairs."""
    build(work)
    done = timed.run(
        work, timing, str(seed), str(steps), str(threads_of(seed)), env=env, kernels=PLANTED, devices="A,B"
    )
    own = defaultdict(list)
    for name, key, value in map(str.split, done.stdout.splitlines()):
        own[name].append((int(key), int(value)))
    assert bool(timed.summary(work)["dropped_calls"]) == ("GPUTRACE_MAX_SIZE" in env)
    return own


def check_memory(work, own):
    report, rows = simulator.report(work), work.json("memory")
    fields = ["peak_bytes", "live_bytes", "allocations"]
    assert [[row[field] for field in fields] for row in rows] == [[d[f] for f in fields] for d in report["devices"]]
    assert (rows[0]["pinned_peak_bytes"], rows[0]["pinned_live_bytes"]) == tuple(map(report["pinned"].get, fields[:2]))
    assert not any(row["partial"] for row in rows)
    assert [row["live_allocations"] for row in rows] == [sum(d == device for d, _ in own["live"]) for device in (0, 1)]
    work.gputrace("export", "--format", "csv", "-t", "allocations", "-o", "allocations.csv")
    with open(work.path / "allocations.csv") as file:
        live = [row for row in csv.DictReader(file) if not row["end_ns"]]
    listed = [(-1 if row["kind"] == "pinned" else int(row["device"]), int(row["bytes"])) for row in live]
    assert sorted(listed) == sorted(own["live"])
    assert all(row["call_id"] and "random_job.c" in row["site"] for row in live)


def size_of(op):
    return op.get("m") if op["op"] == "matmul" else (op.get("x") or [None])[0]


def is_whole(op):
    return size_of(op) is not None and "unknown" not in op["shape"] and (op["op"] == "matmul" or bool(op.get("y")))


def check_work(work, own, timing):
    kernels = {row["symbol"]: (row["launches"], row["device_ns"]) for row in work.json("kernels")}
    truth = timed.simulated_figures(work)
    assert kernels == {name: (count, timed.as_timed(timing, ns, count)) for name, (count, ns) in truth.items()}
    ops = work.json("ops")
    for kind, duration_ns in {"conv_fwd": CONVOLUTION_NS, "matmul": PRODUCT_NS}.items():
        rows, truth = [op for op in ops if op["op"] == kind], dict(own[kind])
        assert all(map(is_whole, rows))
        found = sorted((size_of(op), op["calls"], op["device_ns"]) for op in rows)
        expected = sorted((size, count) for size, count in truth.items() if count)
        assert found == [(size, count, timed.as_timed(timing, count * duration_ns, count)) for size, count in expected]
        part = "conv_fwd" if kind == "conv_fwd" else "Sgemm"
        assert sum(ns for *_, ns in found) == sum(ns for name, (_, ns) in kernels.items() if part in name)
    assert sum(total["calls"] for row in work.json("memory") for total in row["copies"].values()) == own["copies"][0][1]


def check_failures(work, own):
    errors = {row["function"]: row["errors"] for row in timed.summary(work)["functions"]}
    failed = work.json("calls", "--failed")
    for function, (argument, value) in FAILURES.items():
        assert errors[function] == own[function][0][1]
        kept = {call["args"][argument] for call in failed if call["function"] == function}
        assert value(1) in kept
    assert sum(row["failed"] for row in work.json("memory")) == errors["cudaMalloc"]


def check_shapes(work):
    """The simulator names a convolution's kernel after its shapes."""
    launches = Counter()
    for kernel in work.json("kernels"):
        if named := re.search(r"conv_fwd_x(\d+)x", kernel["symbol"]):
            for launcher in kernel["launched_by"]:
                shown = re.search(r"(\d+)\D4\D8\D8", launcher["shape"] or "")
                launches[shown and shown[1] == named[1]] += launcher["launches"]
    assert list(+launches) == [True]


@pytest.mark.parametrize(
    ("seed", "timing", "env"),
    [(1, "cupti", {}), (2, "events", {})]
    + [(seed, ["cupti", "events", "sampled"][seed % 3], CAPPED) for seed in range(3, 9)]
    + [(9, "cupti", WITH_OUTBOX), (10, "sampled", WITH_OUTBOX)]
    + [(seed, ["cupti", "sampled"][seed % 2], CAPPED | SHORT) for seed in range(18, 24)],
)
def test_random_jobs_keep_exact_figures(work, seed, timing, env):
    own = run_job(work, seed, timing, env, steps=200_000 if env is WITH_OUTBOX else 60_000 if env else 10_000)
    check_memory(work, own)
    check_work(work, own, timing)
    check_failures(work, own)
    check_shapes(work)


@pytest.mark.parametrize(
    ("seed", "env"),
    [
        (12, PAUSED),
        (13, PAUSED | CAPPED),
        (14, PAUSED),
        (15, PAUSED | CAPPED),
        (16, PAUSED | SHORT),
        (17, PAUSED | CAPPED | SHORT),
    ],
)
def test_pauses_keep_memory_and_shapes(work, seed, env):
    own = run_job(work, seed, "cupti", env)
    check_memory(work, own)
    check_shapes(work)
    launches = sum(row["launches"] for row in work.json("kernels"))
    assert 0 < launches < sum(count for count, _ in timed.simulated_figures(work).values())


def test_ids_stay_while_a_capped_job_runs(work):
    main = r"""
    cudnnHandle_t dnn; OK(cudnnCreate(&dnn));
    for (long i = 1; i < 480000; i++) {
        OK(cudaSetDevice(0));
        if (i % 100 == 0) cudnnSetStream(dnn, (cudaStream_t)i);
        if (i == 390000) { puts("waiting"); fflush(stdout); getchar(); }
    }"""
    timed.build(work, main, "#include <cudnn.h>", libraries=["cudnn"])

    def streams_by_id():
        return {call["id"]: call["args"]["streamId"] for call in work.calls("cudnnSetStream")}

    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": work.environment(True, env=CAPPED)}
    with subprocess.Popen("./app", cwd=work.path, **options) as job:
        job.stdout.readline()
        earlier, dropped = streams_by_id(), timed.summary(work)["dropped_calls"]
    later = streams_by_id()
    assert 0 < dropped < timed.summary(work)["dropped_calls"]
    ids = {stream: id_ for id_, stream in earlier.items()}
    common = {id_: stream for id_, stream in later.items() if stream in ids}
    assert len(common) > 100 and all(ids[stream] == id_ for id_, stream in common.items())


def test_the_memory_timeline_has_no_hole(work):
    main = r"""
    void *memory;
    for (int i = 0; i < 40000; i++) { OK(cudaMalloc(&memory, 1 << 30)); launch("quick", 0); OK(cudaFree(memory)); }"""
    timed.build(work, main)
    timed.run(work, "cupti", env=CAPPED)
    assert timed.summary(work)["dropped_calls"]
    levels = "".join("x" if level else " " for level in work.json("memory")[0]["timeline"]["bytes"]).strip()
    # A step can be empty if the process was not running.
    assert levels.count("x") > 0.8 * len(levels) > 10


@pytest.mark.parametrize("timing", ["cupti", "sampled"])
def test_the_reports_chart_has_the_work_and_the_waiting_that_were_dropped(work, timing):
    main = r"""
    for (int i = 0; i < 200; i++) {
        for (int j = 0; j < 6000; j++) OK(cudaSetDevice(0));
        launch("slow", 0); OK(cuCtxSynchronize());
    }"""
    timed.build(work, main)
    timed.run(work, timing, env=CAPPED)
    assert len(work.calls("cuCtxSynchronize")) < 100
    work.gputrace("report", "-o", "report.html")
    page = (work.path / "report.html").read_text()
    strip = json.loads(re.search(r'"step_ns":\d+,"crash_ns".*?"failures":\[.*?\]', page).expand(r"{\g<0>}"))
    drawn_ns = {doing: sum(strip[doing]) * strip["step_ns"] / 1000 for doing in ("device", "wait")}
    assert drawn_ns["device"] == pytest.approx(200 * timed.DURATIONS["slow"], rel=0.15)
    assert drawn_ns["wait"] == pytest.approx(timed.summary(work)["wait_ns"], rel=0.15)


def test_more_shapes_than_a_small_cap_can_name_still_add_up(work):
    main = r"""
    cublasHandle_t blas; float one = 1, *memory; OK(cudaMalloc((void **)&memory, 1 << 20)); OK(cublasCreate(&blas));
    for (int i = 0; i < 60000; i++)
        OK(cublasSgemm(blas, 0, 0, 1 + i % 3000, 8, 8, &one, memory, 3000, memory, 8, &one, memory, 3000));
    OK(cuCtxSynchronize())"""
    timed.build(work, main, libraries=["cublas"])
    timed.run(work, "cupti", env=CAPPED, kernels="*:100ns")
    ops = work.json("ops")
    assert (sum(op["calls"] for op in ops), sum(op["device_ns"] or 0 for op in ops)) == (60_000, 6_000_000)
    assert max(op["calls"] for op in ops if op.get("m")) == 20
    assert all(op["device_ns"] == 100 * op["calls"] for op in ops)
    assert list(timed.figures(work).values()) == [(60_000, 60_000, 6_000_000)]
    for command in ("ops", "kernels"):
        assert "--by-range leaves out" in work.gputrace(command, "--by-range").stderr


@pytest.mark.parametrize("megabytes", [1, 4])
def test_memory_that_one_thread_makes_and_another_frees_leaves_nothing_behind(work, megabytes):
    """The smallest cap has no room for all that waits for its other half, but what lives comes first."""
    before = r"""
    pthread_barrier_t turn; void *memory[4], *kept; int rounds;
    void *worker(void *frees) {
        OK(cudaSetDevice(0));
        for (int i = 0; i < rounds; i++) {
            if (!frees && i == rounds / 4) OK(cudaMalloc(&kept, 12345));
            if (frees) pthread_barrier_wait(&turn);
            for (int j = 0; j < 4; j++) OK(frees ? cuMemFree((CUdeviceptr)memory[j]) : cudaMalloc(&memory[j], 4096));
            if (!frees) pthread_barrier_wait(&turn);
            pthread_barrier_wait(&turn);
        }
        return 0;
    }"""
    timed.build(work, "rounds = atoi(argv[1]); pthread_barrier_init(&turn, 0, 2); on_threads(2, worker)", before)
    timed.run(work, "off", str(20_000 * megabytes), env={"GPUTRACE_MAX_SIZE": f"{megabytes}M"})
    warnings = work.gputrace("memory").stderr
    assert "dropped" in warnings and (megabytes == 1 or "unknown" not in warnings)
    work.gputrace("export", "--format", "csv", "-t", "allocations", "-o", "allocations.csv")
    with open(work.path / "allocations.csv") as file:
        live = [row["bytes"] for row in csv.DictReader(file) if not row["end_ns"]]
    assert live == ["12345"] or ("unknown" in warnings and "12345" in live)
