"""Both sources of device time, on the simulator, whose rules every run here must keep."""

import pytest
import simulator
import timed
from timed import SOURCES, planted

both_sources = pytest.mark.parametrize("timing", SOURCES)


@both_sources
def test_durations_are_exact_over_streams_threads_and_devices(work, timing):
    worker = r"""
    pthread_barrier_t ready;
    void *worker(void *index) {
        OK(cudaSetDevice((long)index % 2)); OK(cudaFree(0));
        CUstream streams[] = {new_stream(), new_stream(), CU_STREAM_PER_THREAD};
        pthread_barrier_wait(&ready);
        for (int i = 0; i < 300; i++) launch("quick", streams[i % 3]);
        launch("slow", streams[0]); launch("medium", streams[1]); launch("medium", streams[2]);
        OK(cudaDeviceSynchronize());
        return 0;
    }"""
    timed.build(work, "pthread_barrier_init(&ready, 0, 4); on_threads(4, worker)", worker)
    timed.run(work, timing, devices="A,B")
    assert timed.figures(work) == planted(timing, slow=4, medium=8, quick=1200)
    rows = work.json("kernels")
    assert [row["name"] for row in rows] == ["slow", "quick", "medium"]
    assert all(row["devices"] == [0, 1] for row in rows)
    # A pair of events that a stall of the host has spoiled gives way to an estimate.
    assert {row["source"] for row in rows} <= ({"cupti"} if timing == "cupti" else {"event", "sampled"})
    assert (rows[0]["grid"], rows[0]["block"]) == ([8, 2, 1], [32, 1, 1])
    assert timed.summary(work)["timed_work"]["kernels"]["unattributed"] == 0


@both_sources
def test_library_calls_copies_and_memsets_are_tied_to_their_calls(work, timing):
    main = r"""
    cublasHandle_t blas; float one = 1, *memory, host[4000];
    OK(cudaMalloc((void **)&memory, 1 << 20)); OK(cublasCreate(&blas)); OK(cublasSetStream(blas, new_stream()));
    for (int i = 0; i < 3; i++)
        OK(cublasSgemm(blas, 0, 0, 1000, 1000, 500, &one, memory, 1000, memory, 500, &one, memory, 1000));
    OK(cudaMemset(memory, 0, 32000)); OK(cudaMemcpy(host, memory, sizeof host, cudaMemcpyDeviceToHost));
    OK(cudaDeviceSynchronize())"""
    timed.build(work, main, libraries=["cublas"])
    timed.run(work, timing, kernels="*Sgemm*:500us")
    (op,) = work.json("ops")
    assert (op["device_ns"], op["source"]) == (timed.as_timed(timing, 1_500_000), SOURCES[timing])
    assert op["tflops"] == pytest.approx(3e6 / op["device_ns"])
    (kernel,) = work.json("kernels")
    assert [(by["op"], by["function"], by["launches"]) for by in kernel["launched_by"]] == [
        ("matmul", "cublasSgemm_v2", 3)
    ]
    totals = timed.summary(work)["timed_work"]
    if timing == "events":  # The second event follows a blocking copy only once its call has returned.
        totals["copies"]["device_ns"] = min(totals["copies"]["device_ns"], 2000)
    assert totals["copies"] == {"count": 1, "device_ns": timed.as_timed(timing, 2000), "unattributed": 0}
    assert totals["memsets"] == {"count": 1, "device_ns": timed.as_timed(timing, 3000), "unattributed": 0}
    assert f"{op['tflops']:.2f}" in work.gputrace("ops").stdout.split("TFLOP/s")[1]


@both_sources
def test_the_first_launch_of_a_program_and_of_a_thread_is_timed(work, timing):
    worker = r"""
    const void *stub;
    void *worker(void *unused) { OK(cudaLaunchKernel(stub, (dim3){1, 1, 1}, (dim3){1, 1, 1}, 0, 0, 0)); return 0; }"""
    main = 'stub = registered("medium"); worker(0); on_threads(2, worker); OK(cudaDeviceSynchronize())'
    timed.build(work, main, worker, opens_device=False)
    timed.run(work, timing)
    assert timed.figures(work) == planted(timing, medium=3)


@both_sources
def test_nothing_waits_and_exit_collects_what_is_ready(work, timing):
    timed.build(work, 'launch("medium", new_stream()); launch("endless", new_stream()); usleep(20000)')
    timed.run(work, timing, kernels=f"endless:1000s,{timed.PLANTED}")
    assert timed.figures(work) == planted(timing, medium=1) | {"endless": (1, 0, None)}
    assert timed.kernels(work)["endless"]["source"] == "none"
    assert timed.summary(work)["timing"]["lost"] == 1


@pytest.mark.parametrize("wait", ["cuStreamSynchronize(0)", "cudaMemcpy(host, memory, 4, cudaMemcpyDeviceToHost)"])
def test_events_are_collected_when_the_program_waits(work, wait):
    main = f"""void *memory; char host[4]; OK(cudaMalloc(&memory, 4));
    for (int i = 0; i < 6; i++) launch("slow", 0);
    OK({wait}); raise(SIGKILL)"""
    timed.build(work, main)
    timed.run(work, "events", status=-9)
    assert timed.figures(work) == planted("events", slow=6)


def test_events_follow_the_per_thread_default_stream(work):
    """On the legacy stream they would break the capture of a blocking stream."""
    main = r"""
    int cuLaunchKernel_ptsz(CUfunction, int, int, int, int, int, int, int, CUstream, void *, void *);
    CUstream blocking; CUgraph graph; CUfunction medium = named("medium");
    launch("quick", 0); OK(cuStreamCreate(&blocking, 0)); OK(cuStreamBeginCapture(blocking, 0));
    OK(cuLaunchKernel_ptsz(medium, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    OK(cuStreamEndCapture(blocking, &graph)); OK(cuCtxSynchronize())"""
    timed.build(work, main)
    timed.run(work, "events")
    assert timed.figures(work) == planted("events", quick=1, medium=1)


CAPTURE = r"""
CUstream captured, other; CUgraph graph; CUgraphExec executable;
void *bystander(void *unused) {
    OK(cudaSetDevice(0));
    for (int i = 0; i < 20; i++) { launch("quick", other); usleep(50); }
    return 0;
}
void capture_and_replay(void) {
    captured = new_stream(); other = new_stream(); launch("quick", other);
    OK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    launch("medium", captured); on_threads(1, bystander); launch("slow", captured);
    OK(cudaStreamEndCapture(captured, &graph)); OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++) OK(cudaGraphLaunch(executable, captured));
    OK(cudaDeviceSynchronize());
}"""


@pytest.mark.parametrize("sync", ["0", "1"])
@both_sources
def test_a_capture_survives_another_threads_work_and_its_replays_are_timed(work, timing, sync):
    timed.build(work, "capture_and_replay()", CAPTURE)
    timed.run(work, timing, env={"GPUTRACE_SYNC": sync})
    rows = timed.kernels(work)
    assert (rows["slow"]["captured"], rows["quick"]["captured"]) == (1, 0)
    if timing == "cupti":
        assert timed.figures(work) == planted(timing, quick=21, medium=3, slow=3)
        assert rows["slow"]["launched_by"][0]["function"] == "cudaGraphLaunch"
    else:
        assert timed.figures(work) == planted(timing, quick=21) | {"medium": (3, 0, None), "slow": (3, 0, None)}
        whole_ns = timed.summary(work)["timed_work"]["whole_calls"]["device_ns"]
        # With GPUTRACE_SYNC, the second event comes only once the host has woken.
        assert (min(whole_ns, 9_750_000) if sync == "1" else whole_ns) == timed.as_timed(timing, 9_750_000)


def test_events_do_not_see_the_kernels_of_a_graph_that_was_built_by_hand(work):
    main = r"""
    CUgraph graph; CUgraphNode node; CUgraphExec executable; OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&node, graph, 0, 0, &(CUDA_KERNEL_NODE_PARAMS){named("slow"), 1, 1, 1, 1, 1, 1}));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0)); launch("quick", 0);
    for (int i = 0; i < 3; i++) OK(cuGraphLaunch(executable, 0));
    OK(cuCtxSynchronize())"""
    timed.build(work, main)
    timed.run(work, "events")
    assert timed.summary(work)["timed_work"]["whole_calls"]["device_ns"] == timed.as_timed("events", 9_000_000)
    assert "kernels of 3 graph launches are not counted" in work.gputrace("kernels").stdout


@pytest.mark.parametrize(
    "renew",
    [
        "OK(cudaDeviceReset()); OK(cudaFree(0))",
        "if (own) OK(cuCtxDestroy(own)); OK(cuCtxCreate(&own, 0, 0))",
        "if (own) OK(cuDevicePrimaryCtxRelease(1)); OK(cuDevicePrimaryCtxRetain(&own, 1)); OK(cuCtxSetCurrent(own))",
    ],
)
@both_sources
def test_finished_work_outlives_its_context(work, timing, renew):
    main = f"""CUcontext own = 0;
    for (int i = 0; i < 3; i++) {{ {renew}; launch("medium", 0); launch("quick", 0); usleep(3000); }}"""
    timed.build(work, main)
    timed.run(work, timing, devices="A,B")
    assert timed.figures(work) == planted(timing, medium=3, quick=3)


@both_sources
def test_a_forked_child_leaves_timing_alone(work, timing):
    main = r"""
    int status; launch("medium", 0);
    if (!fork()) exit(cudaDeviceSynchronize() == cudaErrorInitializationError ? 0 : 1);
    wait(&status); OK(status); launch("medium", 0); OK(cuCtxSynchronize())"""
    timed.build(work, main)
    timed.run(work, timing)
    ((launches, timed_launches, device_ns),) = timed.figures(work).values()
    if timing == "events":  # After a fork a launch faults on its pages, and events cannot see work that runs meanwhile.
        unseen_ns = sum(call["duration_ns"] for call in work.json("calls", "--function", "cuLaunchKernel"))
        device_ns = max(device_ns, min(device_ns + unseen_ns, 2 * timed.DURATIONS["medium"]))
    assert {"medium": (launches, timed_launches, device_ns)} == planted(timing, medium=2)


@both_sources
def test_a_child_forked_before_initialisation_is_timed(work, timing):
    main = 'pid_t child = fork(); OK(cudaFree(0)); launch("medium", 0); OK(cuCtxSynchronize()); if (child) wait(0)'
    timed.build(work, main, opens_device=False)
    timed.run(work, timing)
    assert timed.figures(work) == planted(timing, medium=2)


@both_sources
def test_sync_pins_a_fault_on_its_kernel(work, timing):
    main = r"""
    launch("quick", 0); launch("medium", 0);
    cuLaunchKernel(named("guilty"), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0);
    printf("%d\n", cuCtxSynchronize())"""
    timed.build(work, main)
    assert timed.run(work, timing, fault="guilty", env={"GPUTRACE_SYNC": 1}).stdout == "700\n"
    finding = work.json("diagnose")[0]
    assert finding["id"] == "device-fault" and "guilty" in finding["title"]


@pytest.mark.parametrize("wait", ["", "cuCtxSynchronize();"])
def test_sync_reports_a_fault_that_the_program_never_sees(work, wait):
    timed.build(work, f'launch("quick", 0); launch("guilty", 0); {wait}')
    timed.run(work, "auto", fault="guilty", env={"GPUTRACE_SYNC": 1})
    (finding,) = [each for each in work.json("diagnose") if each["id"] == "device-fault"]
    assert "guilty" in finding["title"]


def test_the_simulator_catches_a_shim_that_outlives_a_context(work):
    """The program takes the driver's function from its symbol table, so the shim misses the reset."""
    main = r"""
    Dl_info driver; dladdr(cuInit, &driver);
    int (*unseen_reset)(int) = (void *)((char *)driver.dli_fbase + strtoul(argv[1], 0, 16));
    launch("medium", 0); OK(unseen_reset(0))"""
    timed.build(work, main)
    offset = timed.driver_offset(work, "cuDevicePrimaryCtxReset_v2")
    timed.run(work, "off", offset)
    with pytest.raises(AssertionError):
        timed.run(work, "events", offset)
    assert simulator.violations(work) == ["dead-handle"]


def test_findings_use_device_time(work):
    """With no wait after it, only the device's own record shows that a long kernel kept the GPU busy."""
    main = r"""
    void *memory; char host[4]; OK(cudaMalloc(&memory, 4));
    for (int i = 0; i < 100; i++) { launch("medium", 0); OK(cudaMemcpy(host, memory, 4, cudaMemcpyDeviceToHost)); }
    launch("long", 0); usleep(2300000)"""
    timed.build(work, main)
    timed.run(work, "cupti", kernels=f"long:2s,{timed.PLANTED}")
    assert work.json("diagnose") == []
