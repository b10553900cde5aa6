"""The simulated stack really enforces the rules that the tracer's tests rely on it for."""

import re
import signal

import pytest
import simulator

COMMON = r"""
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <cupti.h>
#include <nccl.h>
#include <time.h>
#if CUDA_VERSION >= 13000
#define CUpti_ActivityKernel9 CUpti_ActivityKernel13
#endif
#define EXPECT(value, call) do { long got = (long)(call); \
    if (got != (value)) { fprintf(stderr, "line %d: %s gave %ld\n", __LINE__, #call, got); exit(1); } } while (0)
#define OK(call) EXPECT(0, call)
CUstream stream; CUevent start, stop; CUgraph graph; void *memory;

void open_device(void) {
    OK(cudaFree(0));
    OK(cuStreamCreate(&stream, 0)); OK(cuEventCreate(&start, 0)); OK(cuEventCreate(&stop, 0));
}
CUresult launch(const char *name, CUstream on) {
    CUmodule module; CUfunction function;
    CUresult status = cuModuleLoadData(&module, "") ?: cuModuleGetFunction(&function, module, name);
    return status ?: cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, on, 0, 0);
}
long on_thread(void *(*function)(void *)) {
    pthread_t thread; void *result;
    pthread_create(&thread, 0, function, 0); pthread_join(thread, &result);
    return (long)result;
}
void *query(void *unused) { return (void *)(long)cuEventQuery(start); }
void ask_version(void) { cuDriverGetVersion(&(int){0}); }
long now_us(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1e6 + t.tv_nsec / 1e3; }
#define TOOK_US(calls) ({ long began = now_us(); calls; now_us() - began; })
void *relaxed_query(void *unused) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    return query(0);
}

void request(uint8_t **buffer, size_t *size, size_t *limit) { *buffer = malloc(*size = 1 << 20); *limit = 0; }
void complete(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {
    for (CUpti_Activity *record = 0; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) {
        CUpti_ActivityKernel9 *kernel = (void *)record;
        long duration = kernel->end ? kernel->end - kernel->start : 0;
        printf("record %s %u %ld\n", kernel->name, kernel->correlationId, duration);
    }
}
void other_complete(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {}
void on_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    const CUpti_CallbackData *call = details;
    if (call->callbackSite == CUPTI_API_ENTER) printf("callback %s %u\n", call->symbolName, call->correlationId);
}
uint64_t other_clock(void) { return clock(); }
CUpti_SubscriberHandle subscriber;
void start_cupti(void) {
    OK(cuptiSubscribe(&subscriber, on_call, 0));
    OK(cuptiActivityRegisterCallbacks(request, complete));
    OK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}
"""


def run(work, body, status=0, before="", major=12, **settings):
    libraries = simulator.flags("cuda", "cudart", "cudnn", "cupti", "nccl", major=major)
    work.compile("app", f"{COMMON}{before}\nint main(void) {{ {body} return 0; }}", *libraries)
    done = work.run(traced=False, env=simulator.settings(work, **settings), timeout=30)
    assert done.returncode == status, done.stderr
    return done.stdout.splitlines()


def test_calls_from_outside_are_counted_apart_from_internal_ones(work):
    run(work, "OK(cudaMalloc(&memory, 8)); OK(cudaMalloc(&memory, 8)); OK(cuMemAlloc(&memory, 8));")
    report = simulator.report(work)
    assert report["calls"] == {"cudaMalloc": 2, "cuMemAlloc_v2": 1}
    assert report["internal_calls"]["cuMemAlloc_v2"] == 2


def test_look_up_tells_abis_and_stream_variants_apart(work):
    body = r"""
        const struct { const char *name; int version, flags; const char *symbol; } cases[] = {
            {"cuMemAlloc", 2000, 0, "cuMemAlloc"}, {"cuMemAlloc", 12000, 2, "cuMemAlloc_v2"},
            {"cuMemcpyHtoD", 12000, 2, "cuMemcpyHtoD_v2_ptds"}, {"cuLaunchKernel", 12000, 1, "cuLaunchKernel"},
            {"cuLaunchKernel", 12000, 2, "cuLaunchKernel_ptsz"}, {"cuGetProcAddress", 11030, 0, "cuGetProcAddress"}};
        for (int i = 0; i < 6; i++) {
            OK(cuGetProcAddress(cases[i].name, &memory, cases[i].version, cases[i].flags, 0));
            EXPECT(1, memory && memory == dlsym(RTLD_DEFAULT, cases[i].symbol));
        }
        OK(cuGetProcAddress("cuNothing", &memory, 12000, 0, 0)); EXPECT(1, !memory);
        EXPECT(1, cuGetProcAddress("cuInit", &memory, 99000, 0, 0));"""
    run(work, body)


def test_memory_is_accounted_per_device(work):
    body = """
        OK(cudaMalloc(&memory, 3 << 20)); EXPECT(2, cudaMalloc(&graph, 2 << 20)); OK(cudaFree(memory));
        OK(cudaSetDevice(1)); OK(cudaMallocAsync(&memory, 1 << 20, 0)); OK(cudaMallocHost(&memory, 100));
        CUmemAllocationProp properties = {.location.id = 1}; CUmemGenericAllocationHandle handle; CUdeviceptr range;
        OK(cuMemCreate(&handle, 2 << 20, &properties, 0)); OK(cuMemAddressReserve(&range, 8 << 20, 0, 0, 0));
        OK(cuMemMap(range, 2 << 20, 0, handle, 0)); OK(cuMemRelease(handle));
        OK(cudaMalloc(&memory, 1 << 20)); OK(cuMemUnmap(range, 2 << 20));"""
    run(work, body, devices="Small:7.5:4M,Large")
    report = simulator.report(work)
    assert report["devices"] == [
        {"peak_bytes": 3 << 20, "live_bytes": 0, "allocations": 1, "failed": 1},
        {"peak_bytes": 4 << 20, "live_bytes": 2 << 20, "allocations": 3, "failed": 0},
    ]
    assert report["pinned"]["peak_bytes"] == 100


def test_events_measure_planted_durations_once_ready(work):
    body = r"""
        float ms; open_device();
        OK(launch("slow", stream));
        OK(cuEventRecord(start, stream)); usleep(2000); OK(launch("slow", stream)); OK(cuEventRecord(stop, stream));
        EXPECT(600, cuEventQuery(stop)); OK(cuStreamSynchronize(stream)); OK(cuEventQuery(stop));
        OK(cuEventElapsedTime(&ms, start, stop)); printf("%f\n", ms);"""
    assert run(work, body, kernels="sl*:500ms") == ["500.000000"]
    assert simulator.report(work)["kernels"] == [{"name": "slow", "device": 0, "launches": 2, "device_ns": 10**9}]


BEGIN = "OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));"
SPOILED = "EXPECT(901, cuStreamEndCapture(stream, &graph));"
BROKEN_RULES = {
    "unsafe-call-during-capture": f"{BEGIN} EXPECT(900, on_thread(query)); {SPOILED}",
    "wait-during-capture": f"{BEGIN} EXPECT(900, cuCtxSynchronize()); {SPOILED}",
    "legacy-stream-during-capture": f"{BEGIN} EXPECT(906, cuEventRecord(start, 0)); {SPOILED}",
    "captured-event-read": f"{BEGIN} OK(cuEventRecord(start, stream)); EXPECT(907, relaxed_query(0)); {SPOILED}",
    "dead-handle": "OK(cudaDeviceReset()); OK(cudaFree(0)); EXPECT(709, cuEventQuery(start));",
    "event-in-wrong-context": "OK(cudaSetDevice(1)); EXPECT(400, cuEventRecord(start, 0));",
    "event-not-timed": "float ms; EXPECT(400, cuEventElapsedTime(&ms, start, stop));",
    "cuda-call-in-host-function": "OK(cuLaunchHostFunc(stream, (CUhostFn)query, 0)); OK(cuCtxSynchronize());",
    "cuda-call-in-log-callback": "OK(cuLogsRegisterCallback((void *)ask_version, 0, 0)); cuDriverGetVersion(0);",
    "cupti-taken-over": "start_cupti(); OK(cuptiActivityRegisterCallbacks(request, other_complete));",
    "cupti-clock-changed": "start_cupti(); OK(cuptiActivityRegisterTimestampCallback(other_clock));",
    "cuda-call-in-cupti-callback": """
        OK(cuptiSubscribe(&subscriber, (CUpti_CallbackFunc)query, 0));
        OK(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)); OK(launch("any", 0));""",
    "elapsed-time-not-ready": """
        float ms; OK(cuEventRecord(start, 0)); OK(launch("endless", 0)); OK(cuEventRecord(stop, 0));
        EXPECT(600, cuEventElapsedTime(&ms, start, stop));""",
    "cupti-serialises-kernels": "OK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_KERNEL));",
}


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_is_reported(work, rule):
    run(work, "open_device();" + BROKEN_RULES[rule], devices="A,B", kernels="endless:1000s")
    assert set(simulator.violations(work)) == {rule}


def test_a_busy_cupti_refuses_and_must_be_left_alone(work):
    run(work, "EXPECT(39, cuptiSubscribe(&subscriber, on_call, 0)); cuptiActivityFlushAll(0);", cupti="busy")
    assert simulator.violations(work) == ["cupti-after-refusal"]


def test_cupti_delivers_full_buffers_by_itself(work):
    body = 'open_device(); start_cupti(); for (int i = 0; i < 20000; i++) OK(launch("k", 0));'
    lines = run(work, body, kernels="k:1")
    assert 0 < len(lines) < 20000
    assert lines == [f"record k {number} 1" for number in range(1, len(lines) + 1)]


def test_devices_follow_the_order_and_visibility_variables(work):
    body = """
        struct cudaDeviceProp device; int count;
        setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1); setenv("CUDA_VISIBLE_DEVICES", "1,7,0", 1);
        OK(cudaGetDeviceCount(&count)); EXPECT(1, count); OK(cudaGetDeviceProperties(&device, 0));
        printf("%s %d.%d %zu %x", device.name, device.major, device.minor, device.totalGlobalMem, device.pciBusID);"""
    assert run(work, body, devices="Fast:8.6:1K:3b,Slow:6.1:2G:02") == ["Fast 8.6 1024 3b"]


def test_registered_kernels_launch_by_stub_and_by_handle(work):
    body = """
        cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t);
        static char stub; cudaKernel_t kernel; dim3 one = {1, 1, 1};
        EXPECT(98, cudaLaunchKernel(&stub, one, one, 0, 0, 0));
        __cudaRegisterFunction(NULL, &stub, "mine", "mine", -1, NULL, NULL, NULL, NULL, NULL);
        OK(cudaLaunchKernel(&stub, one, one, 0, 0, 0));
        OK(__cudaGetKernel(&kernel, &stub)); OK(__cudaLaunchKernel_ptsz(kernel, one, one, 0, 0, 0));"""
    run(work, body)
    report = simulator.report(work)
    assert [(kernel["name"], kernel["launches"]) for kernel in report["kernels"]] == [("mine", 2)]
    assert report["internal_calls"]["cuLaunchKernel_ptsz"] == 1


def test_captured_work_runs_only_when_replayed(work):
    body = f"""
        CUgraphExec executable; open_device();
        {BEGIN} OK(launch("node", stream)); OK(on_thread(relaxed_query)); OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiate(&executable, graph, 0));
        OK(cuGraphLaunch(executable, stream)); OK(cuGraphLaunch(executable, stream));"""
    run(work, body)
    assert [kernel["launches"] for kernel in simulator.report(work)["kernels"]] == [2]
    assert simulator.violations(work) == []


def test_a_device_fault_surfaces_late_and_sticks(work):
    body = """
        open_device(); OK(launch("bad", 0)); OK(cudaDeviceSynchronize()); OK(launch("bad", 0)); OK(launch("good", 0));
        EXPECT(700, cudaDeviceSynchronize()); EXPECT(700, cudaMalloc(&memory, 8));
        OK(cudaDeviceReset()); OK(cudaMalloc(&memory, 8));"""
    run(work, body, fault="bad:2")


def test_a_child_forked_after_initialisation_has_no_driver(work):
    body = "int status; open_device(); if (!fork()) _exit(cudaFree(0)); wait(&status); EXPECT(3, WEXITSTATUS(status));"
    run(work, body)


def test_injection_hits_the_chosen_call(work):
    body = """
        cudnnHandle_t handle; OK(cudnnCreate(&handle));
        OK(cudaFree(0)); EXPECT(999, cudaFree(0)); OK(cudaFree(0)); EXPECT(999, cudaGetLastError());
        cudnnCreate(&handle);"""
    run(work, body, inject="cudaFree:2:999,cudnnCreate:2:segv", status=-signal.SIGSEGV)
    assert simulator.report(work)["calls"]["cudnnCreate"] == 2


def test_cupti_ties_records_to_callbacks(work):
    body = """
        open_device(); start_cupti(); EXPECT(39, cuptiSubscribe(&subscriber, on_call, 0));
        OK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
        OK(launch("quick", 0)); OK(launch("endless", 0));
        OK(cuptiActivityFlushAll(0)); puts("forcing"); usleep(1000); OK(cuptiActivityFlushAll(1));"""
    assert run(work, body, kernels="quick:7us,endless:1000s") == [
        "callback quick 1",
        "callback endless 2",
        "forcing",
        "record quick 1 7000",
        "record endless 2 0",
    ]


def test_cupti_records_come_late_reordered_untimed_or_never(work):
    body = """
        size_t dropped; open_device(); start_cupti();
        OK(launch("a", 0)); OK(launch("b", 0)); OK(launch("c", 0)); OK(cuCtxSynchronize());
        OK(cuptiActivityFlushAll(0)); puts("forcing"); OK(cuptiActivityFlushAll(1));
        OK(cuptiActivityGetNumDroppedRecords(0, 0, &dropped)); EXPECT(1, dropped);"""
    lines = run(work, body, cupti="late,reordered", cupti_zero_every=2, cupti_drop_every=3)
    assert lines == ["forcing", "record b 2 0", "record a 1 2000"]


def test_cupti_flush_hangs_in_a_forked_child(work):
    body = """
        int status; open_device(); start_cupti();
        if (!fork()) { alarm(1); _exit(cuptiActivityFlushAll(0)); }
        wait(&status); EXPECT(SIGALRM, WTERMSIG(status));"""
    run(work, body)
    assert simulator.violations(work) == ["cupti-in-forked-child"]


@pytest.mark.parametrize(("asynchronous", "reached"), [(0, []), (1, ["enqueued"])])
def test_a_skipped_collective_hangs(work, asynchronous, reached):
    body = """
        ncclUniqueId id; ncclComm_t communicator; int total, rank;
        OK(ncclGetUniqueId(&id)); rank = !fork(); open_device(); setbuf(stdout, 0);
        OK(ncclCommInitRank(&communicator, 2, id, rank));
        OK(ncclAllReduce(&rank, &total, 1, ncclInt, ncclSum, communicator, stream)); OK(cudaStreamSynchronize(stream));
        if (rank) return 0;
        puts("met"); alarm(1);
        OK(ncclAllReduce(&rank, &total, 1, ncclInt, ncclSum, communicator, stream)); puts("enqueued");
        cudaStreamSynchronize(stream);"""
    assert run(work, body, status=-signal.SIGALRM, nccl_async=asynchronous) == ["met", *reached]


@pytest.mark.parametrize(("settings", "depth"), [({}, 1024), ({"queue": 3}, 3)])
def test_a_launch_blocks_while_its_own_stream_is_full(work, settings, depth):
    body = f"""
        CUstream other; open_device(); OK(cuStreamCreate(&other, 0)); setbuf(stdout, 0); alarm(1);
        for (int i = 0; i < {depth}; i++) OK(launch("endless", stream));
        OK(launch("endless", other)); puts("full");
        launch("endless", stream); puts("one more");"""
    assert run(work, body, status=-signal.SIGALRM, kernels="endless:1000s", **settings) == ["full"]


def test_a_blocked_launch_goes_on_when_the_oldest_ends(work):
    body = """
        open_device(); long began = now_us(); OK(launch("slow", stream));
        for (int i = 0; i < 1024; i++) OK(launch("endless", stream));
        EXPECT(1, now_us() - began >= 300000); EXPECT(600, cuStreamQuery(stream));"""
    run(work, body, kernels="slow:300ms,endless:1000s")


@pytest.mark.parametrize("settings", [{"queue": 0}, {"fault": "endless"}], ids=["unbounded", "faulted"])
def test_no_launch_blocks_without_a_bound_or_after_a_fault(work, settings):
    body = 'open_device(); alarm(10); for (int i = 0; i < 5000; i++) OK(launch("endless", stream));'
    run(work, body, kernels="endless:1000s", **settings)
    assert simulator.report(work)["kernels"][0]["launches"] == 5000


def test_a_queue_fills_behind_a_collective_that_waits(work):
    body = """
        ncclUniqueId id; ncclComm_t communicator; int total, rank;
        OK(ncclGetUniqueId(&id)); rank = !fork(); open_device(); setbuf(stdout, 0);
        OK(ncclCommInitRank(&communicator, 2, id, rank));
        if (rank) return 0;
        alarm(1); OK(ncclAllReduce(&rank, &total, 1, ncclInt, ncclSum, communicator, stream));
        for (int i = 0; i < 10; i++) OK(launch("quick", stream)); puts("some");
        for (int i = 0; i < 2000; i++) OK(launch("quick", stream)); puts("all");"""
    assert run(work, body, status=-signal.SIGALRM, nccl_async=1) == ["some"]


@pytest.mark.parametrize(
    ("allocate", "free", "status"),
    [
        ("cudaMalloc(&memory, 8)", "cudaFree", 0),
        ("cudaMallocHost(&memory, 8)", "cudaFreeHost", 0),
        ("cudaMallocAsync(&memory, 8, 0)", "cudaFree", 600),
    ],
)
def test_a_free_waits_for_the_device_unless_its_memory_is_stream_ordered(work, allocate, free, status):
    body = f"""
        open_device(); OK({allocate}); OK(launch("k", stream));
        OK({free}(memory)); EXPECT({status}, cuStreamQuery(stream));"""
    run(work, body, kernels="k:1000s" if status else "k:200ms")


def test_a_waiting_free_blocks_queries_of_its_own_context_only(work):
    body = """
        CUevent elsewhere; pthread_t thread; setbuf(stdout, 0);
        OK(cudaSetDevice(1)); OK(cuEventCreate(&elsewhere, 0)); OK(cudaSetDevice(0)); open_device();
        OK(cudaMalloc(&memory, 8)); OK(launch("endless", stream)); OK(cuEventQuery(start)); puts("before");
        pthread_create(&thread, 0, (void *)cudaFree, memory); alarm(2);
        usleep(500000); OK(cuEventQuery(elsewhere)); puts("elsewhere");
        for (;;) cuEventQuery(start), puts("during"), usleep(500000);"""
    lines = run(work, body, status=-signal.SIGALRM, devices="A,B", kernels="endless:1000s")
    assert lines == ["before", "elsewhere"]


def test_a_free_reports_a_device_fault(work):
    run(work, 'OK(cudaMalloc(&memory, 8)); OK(launch("bad", 0)); EXPECT(700, cudaFree(memory));', fault="bad")


LOG = """
char text[25600];
CUresult dump(CUlogIterator *from, size_t size) {
    CUresult status = cuLogsDumpToMemory(from, text, &size, 0);
    EXPECT(size, strlen(text)); printf("%s--\\n", text);
    return status;
}
void print(void *data, CUlogLevel level, char *message, size_t length) { printf("%s %.*s\\n", data, length, message); }
"""
NO_CONTEXT = [
    "No CUDA context is current to the calling thread",
    "Returning 201 (CUDA_ERROR_INVALID_CONTEXT) from cuCtxGetDevice",
]


def messages(lines):
    return [re.sub(r"^\[\d\d:\d\d:\d\d\.\d{3}\]\[\d+\]\[CUDA\]\[E\] ", "E ", line) for line in lines]


def test_the_log_has_each_failed_call_once(work):
    body = """
        CUlogIterator from; int device; EXPECT(3, cuCtxGetDevice(&device)); OK(cuInit(0)); OK(cuLogsCurrent(&from, 0));
        EXPECT(201, cuCtxGetDevice(&device)); OK(dump(0, sizeof text)); OK(dump(&from, sizeof text));
        open_device(); EXPECT(2, cudaMalloc(&memory, 1L << 40)); EXPECT(999, cuMemGetInfo(0, 0));
        OK(launch("endless", 0)); EXPECT(600, cuStreamQuery(0)); OK(dump(&from, sizeof text));
        OK(dump(&from, sizeof text));"""
    assert messages(run(work, body, before=LOG, inject="cuMemGetInfo*:1:999", kernels="endless:1000s")) == [
        *[*(f"E {line}" for line in NO_CONTEXT), "--"] * 2,
        "E Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2",
        "E Returning 999 (CUDA_ERROR_UNKNOWN) from cuMemGetInfo_v2",
        "--",
        "--",
    ]


def test_the_log_keeps_the_newest_lines(work):
    body = """
        OK(cuInit(0)); for (int i = 0; i < 150; i++) cuDeviceGet(&(int){0}, 7);
        OK(dump(0, sizeof text)); OK(dump(0, 250)); EXPECT(1, dump(0, 10));"""
    line = "E Returning 101 (CUDA_ERROR_INVALID_DEVICE) from cuDeviceGet"
    whole, short, none, _ = (part.splitlines() for part in "\n".join(messages(run(work, body, before=LOG))).split("--"))
    assert "rolled over" in whole[0] and whole[1:] == [line] * 100
    assert "not large enough" in short[1] and short[2:] == [line]
    assert none == [""]


def test_the_log_reaches_callbacks_and_files(work):
    body = """
        CUlogsCallbackHandle handle; OK(cuInit(0)); setenv("CUDA_LOG_FILE", "live.log", 1);
        OK(cuLogsRegisterCallback(print, "told", &handle)); cuCtxGetDevice(&(int){0});
        OK(cuLogsUnregisterCallback(handle)); cuCtxGetDevice(&(int){0}); OK(cuLogsDumpToFile(0, "dumped.log", 0));"""
    assert run(work, body, before=LOG) == [f"told {line}" for line in NO_CONTEXT]
    for name in ("live.log", "dumped.log"):
        assert messages((work.path / name).read_text().splitlines()) == [f"E {line}" for line in NO_CONTEXT] * 2


def test_an_older_driver_keeps_no_log(work):
    body = "OK(cuInit(0)); EXPECT(201, cuCtxGetDevice(&(int){0})); OK(dump(0, sizeof text));"
    assert run(work, body, before=LOG, driver_version=12080) == ["--"]


def test_calls_cost_the_host_what_is_set(work):
    body = r"""
        open_device();
        printf("%ld\n", TOOK_US(for (int i = 0; i < 1000; i++) OK(launch("k", stream))));
        printf("%ld\n", TOOK_US(for (int i = 0; i < 1000; i++) OK(cuEventRecord(start, stream))));"""
    launches, records = map(int, run(work, body, costs="real,record:50us"))
    assert launches >= 5800 and records >= 50_000


STARTS = r"""
uint64_t previous_end;
void print_gaps(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {
    for (CUpti_Activity *record = 0; cuptiActivityGetNextRecord(buffer, used, &record) == 0;) {
        printf("%ld\n", ((CUpti_ActivityKernel9 *)record)->start - previous_end);
        previous_end = ((CUpti_ActivityKernel9 *)record)->end;
    }
}"""


@pytest.mark.parametrize(("costs", "latency", "gap"), [("", 0, 0), ("real,latency:200ms", 199_000_000, 1000)])
def test_work_starts_after_the_latency_and_with_gaps(work, costs, latency, gap):
    body = """
        open_device(); OK(cuptiActivityRegisterCallbacks(request, print_gaps));
        OK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)); OK(cuptiGetTimestamp(&previous_end));
        OK(launch("slow", stream)); OK(launch("k", stream)); OK(cuCtxSynchronize()); OK(cuptiActivityFlushAll(0));"""
    first, second = map(int, run(work, body, before=STARTS, costs=costs, kernels="slow:300ms"))
    assert (first >= 199_000_000) == bool(latency) and second == gap


PAIR = r"""
void time_pair(long stall_us) {
    float ms; OK(cuEventRecord(start, stream)); usleep(stall_us); OK(launch("k", stream));
    OK(cuEventRecord(stop, stream)); OK(cuEventSynchronize(stop)); OK(cuEventElapsedTime(&ms, start, stop));
    printf("%f\n", ms);
}"""


def test_events_hold_the_launch_and_a_stall_unless_the_stream_is_busy(work):
    body = 'open_device(); time_pair(0); time_pair(20000); OK(launch("slow", stream)); time_pair(20000);'
    settings = {"before": PAIR, "kernels": "slow:500ms,k:1ms", "costs": "launch:3ms"}
    idle, stalled, busy = map(float, run(work, body, **settings))
    assert idle >= 4 and stalled >= 24 and busy == 1


HOST = """
_Atomic int released;
void say(void *word) { printf("%s%s\\n", word, getpid() == gettid() ? " on the caller's thread" : ""); }
void fill_when_released(void *target) { while (!released) usleep(100); *(int *)target = 42; }
"""


def test_host_functions_run_later_in_the_order_that_their_streams_reach_them(work):
    body = """
        CUstream other; open_device(); OK(cuStreamCreate(&other, 0)); OK(launch("slow", stream));
        OK(cuLaunchHostFunc(stream, say, "second")); OK(cuLaunchHostFunc(stream, say, "third"));
        OK(cuLaunchHostFunc(other, say, "first")); OK(cuStreamSynchronize(stream)); puts("done");"""
    assert run(work, body, before=HOST, kernels="slow:300ms") == ["first", "second", "third", "done"]


def test_what_follows_a_host_function_waits_for_it(work):
    body = """
        int *pinned, back = 0; CUstream other; open_device(); OK(cuStreamCreate(&other, 0));
        OK(cudaMallocHost(&pinned, 4)); OK(cudaMalloc(&memory, 4));
        OK(cuLaunchHostFunc(stream, fill_when_released, pinned)); OK(cuMemcpyHtoDAsync(memory, pinned, 4, stream));
        OK(cuEventRecord(stop, stream)); OK(launch("k", other)); OK(cuStreamSynchronize(other));
        usleep(1000); EXPECT(600, cuEventQuery(stop)); released = 1;
        OK(cuMemcpyDtoHAsync(&back, memory, 4, stream)); EXPECT(42, back);"""
    run(work, body, before=HOST)


def test_no_host_function_runs_after_a_fault(work):
    body = """
        open_device(); OK(launch("bad", stream)); OK(cuLaunchHostFunc(stream, say, "ran"));
        EXPECT(700, cuStreamSynchronize(stream));"""
    assert run(work, body, before=HOST, fault="bad", kernels="bad:1000s") == []


def test_memsets_write_whole_elements(work):
    body = r"""
        unsigned words[3]; OK(cudaMalloc(&memory, 12));
        OK(cuMemsetD32Async(memory, 0x01020304, 3, 0)); OK(cuMemsetD16(memory + 8, 0xa0b0, 1));
        EXPECT(1, cuMemsetD32(memory + 1, 0, 1)); EXPECT(1, cuMemsetD32(memory, 0, 4));
        OK(cuMemcpyDtoH(words, memory, 12)); printf("%x %x %x", words[0], words[1], words[2]);"""
    assert run(work, body) == ["1020304 1020304 102a0b0"]


GRAPHS = r"""
CUgraphExec executable;
CUDA_KERNEL_NODE_PARAMS *kernel(const char *name, void **arguments) {
    static CUDA_KERNEL_NODE_PARAMS made; CUmodule module;
    made = (CUDA_KERNEL_NODE_PARAMS){0, 1, 1, 1, 32, 1, 1, 0, arguments};
    OK(cuModuleLoadData(&module, "")); OK(cuModuleGetFunction(&made.func, module, name));
    return &made;
}
CUgraphNode add(CUgraph to, const char *name, CUgraphNode after) {
    CUgraphNode node; OK(cuGraphAddKernelNode(&node, to, &after, !!after, kernel(name, 0))); return node;
}
CUgraph new_graph(void) { CUgraph made; OK(cuGraphCreate(&made, 0)); return made; }
void replay(void) { OK(cuGraphLaunch(executable, 0)); OK(cuCtxSynchronize()); OK(cuptiActivityFlushAll(0)); }
"""


def replayed(work, body, **options):
    """The kernels of each launch, in the order in which they ran."""
    launches = {}
    for line in run(work, f"open_device(); start_cupti(); graph = new_graph(); {body}", before=GRAPHS, **options):
        _, name, launch, _ = line.split()
        launches.setdefault(launch, []).append(name)
    return [" ".join(names) for names in launches.values()]


@pytest.mark.parametrize("major", [12, 13])
def test_a_graph_runs_in_the_order_of_its_edges_with_copies_of_its_children(work, major):
    body = """
        CUgraph child = new_graph(), clone; CUgraphNode nested, last = add(graph, "last", 0), found;
        add(child, "inner", 0); CUgraphNode first = add(graph, "first", 0);
        OK(cudaGraphAddChildGraphNode(&nested, graph, &first, 1, child)); add(child, "too_late", 0);
        OK(cuGraphAddDependencies_v2(graph, &nested, &last, 0, 1));
        OK(cudaGraphClone(&clone, graph)); OK(cuGraphNodeFindInClone(&found, last, clone)); add(clone, "more", found);
        EXPECT(1, cuGraphNodeFindInClone(&found, found, graph));
        OK(cuGraphInstantiate(&executable, graph, 0)); OK(cuGraphDestroy(graph)); replay();
        OK(cuGraphInstantiate(&executable, clone, 0)); replay();"""
    assert replayed(work, body, major=major) == ["first inner last", "first inner last more"]


def test_an_executable_graph_takes_updates_of_the_same_shape(work):
    body = """
        CUgraph same = new_graph(), other = new_graph(); CUgraphExecUpdateResultInfo outcome;
        CUgraphNode a = add(graph, "a", 0), b = add(graph, "b", a);
        OK(cuGraphInstantiate(&executable, graph, 0));
        OK(cuGraphKernelNodeSetParams(a, kernel("unseen", 0)));
        OK(cuGraphExecKernelNodeSetParams(executable, b, kernel("c", 0))); replay();
        add(same, "e", add(same, "d", 0)); OK(cuGraphExecUpdate(executable, same, &outcome)); replay();
        add(other, "x", 0); CUgraphNode unjoined = add(other, "y", 0);
        EXPECT(910, cuGraphExecUpdate(executable, other, &outcome)); EXPECT(1, outcome.errorNode == unjoined);
        EXPECT(CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, outcome.result);
        EXPECT(1, cuGraphExecKernelNodeSetParams(executable, unjoined, kernel("z", 0)));
        OK(cuGraphNodeSetEnabled(executable, a, 0)); replay();"""
    assert replayed(work, body) == ["a c", "d e", "e"]


def test_copy_memset_and_host_nodes_do_their_work_at_each_launch(work):
    body = r"""
        CUgraphNode fill, copy, host; int *seen; CUcontext context;
        open_device(); graph = new_graph(); OK(cuCtxGetCurrent(&context));
        OK(cudaMalloc(&memory, 8)); OK(cudaMallocHost(&seen, 4));
        CUDA_MEMSET_NODE_PARAMS words = {memory, 0, 1000, 4, 2, 1};
        CUDA_MEMCPY3D row = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = memory, .srcXInBytes = 4,
            .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = seen, .WidthInBytes = 4, .Height = 1, .Depth = 1};
        OK(cuGraphAddMemsetNode(&fill, graph, 0, 0, &words, context));
        OK(cuGraphAddMemcpyNode(&copy, graph, &fill, 1, &row, context));
        OK(cuGraphAddHostNode(&host, graph, &copy, 1, &(CUDA_HOST_NODE_PARAMS){show, seen}));
        OK(cuGraphInstantiate(&executable, graph, 0)); EXPECT(0, *seen); replay();
        words.value = 2000; OK(cuGraphExecMemsetNodeSetParams(executable, fill, &words, context)); replay();"""
    show = 'void show(void *value) { printf("%d\\n", *(int *)value); }'
    assert run(work, body, before=GRAPHS + show) == ["1000", "2000"]


def test_a_capture_joins_its_streams_and_can_go_on_in_a_graph(work):
    body = """
        CUstream side; size_t count; CUgraphNode root = add(graph, "root", 0); OK(cuStreamCreate(&side, 0));
        OK(cuStreamBeginCaptureToGraph(stream, graph, &root, 0, 1, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(cuEventRecord(start, stream)); OK(cuStreamWaitEvent(side, start, 0));
        OK(launch("left", stream)); OK(launch("right", side));
        OK(cuEventRecord(stop, side)); OK(cuStreamWaitEvent(stream, stop, 0)); OK(launch("joined", stream));
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphGetEdges(graph, 0, 0, &count)); EXPECT(4, count);
        OK(cuGraphGetRootNodes(graph, 0, &count)); EXPECT(1, count);
        OK(cuGraphNodeGetDependentNodes(root, 0, &count)); EXPECT(2, count);
        OK(cuGraphInstantiate(&executable, graph, 0)); replay();"""
    assert replayed(work, body) == ["root left right joined"]


def test_a_kernel_has_the_parameters_that_are_set_and_a_node_copies_them(work):
    body = r"""
        size_t offset, size; int count = 7; long address = 9; char rest[12] = "";
        CUgraphNode node; CUDA_KERNEL_NODE_PARAMS kept; open_device();
        for (int i = 0; !cuFuncGetParamInfo(kernel("axpy", 0)->func, i, &offset, &size); i++)
            printf("%zu+%zu\n", offset, size);
        EXPECT(1, cuKernelGetParamInfo((CUkernel)kernel("other", 0)->func, 0, &offset, 0));
        OK(cuGraphAddKernelNode(&node, new_graph(), 0, 0, kernel("axpy", (void *[]){&count, &address, rest})));
        count = address = 0; OK(cuGraphKernelNodeGetParams(node, &kept));
        EXPECT(7, *(int *)kept.kernelParams[0]); EXPECT(9, *(long *)kept.kernelParams[1]);"""
    assert run(work, body, before=GRAPHS, parameters="ax*:4+8+12") == ["0+4", "8+8", "16+12"]


def test_without_a_setting_its_name_gives_them(work):
    body = r"""
        size_t offset, size, count; open_device();
        CUfunction f = kernel("_Z1kIiEvT_PKfSt4pairIifEsd", 0)->func; OK(cuFuncGetParamCount(f, &count));
        for (int i = 0; i < count; i++) {
            OK(cuFuncGetParamInfo(f, i, &offset, &size)); printf("%zu+%zu\n", offset, size); }
        EXPECT(1, cuFuncGetParamInfo(kernel("_Z1kv", 0)->func, 0, &offset, 0));"""
    assert run(work, body, before=GRAPHS) == ["0+4", "8+8", "16+1", "18+2", "24+8"]


NODE_IDS = r"""
unsigned long id_of(CUgraphNode node) { uint64_t id; OK(cuptiGetGraphNodeId(node, &id)); return id; }
void on_graph(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_ResourceData *resource) {
    const CUpti_GraphData *news = resource->resourceDescriptor;
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) printf("created %lu\n", id_of(news->node));
    if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
        printf("cloned %lu %lu\n", id_of(news->originalNode), id_of(news->node));
}
void print_ids(CUcontext context, uint32_t id, uint8_t *buffer, size_t size, size_t used) {
    for (CUpti_ActivityKernel9 *record = 0; cuptiActivityGetNextRecord(buffer, used, (void *)&record) == 0;)
        printf("ran %u %lu\n", record->graphId, record->graphNodeId);
}"""


@pytest.mark.parametrize("major", [12, 13])
def test_cupti_leads_from_a_replayed_kernel_to_the_launch_that_was_captured(work, major):
    body = rf"""
        uint32_t id; open_device(); OK(cuptiSubscribe(&subscriber, (CUpti_CallbackFunc)on_graph, 0));
        OK(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE));
        OK(cuptiActivityRegisterCallbacks(request, print_ids));
        OK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)); OK(launch("plain", stream));
        {BEGIN} OK(launch("a", stream)); puts("between"); OK(launch("b", stream));
        OK(cuStreamEndCapture(stream, &graph)); OK(cuGraphInstantiate(&executable, graph, 0));
        OK(cuptiGetGraphExecId(executable, &id)); printf("executable %u\n", id); replay();"""
    output = "\n".join(run(work, body, before=GRAPHS + NODE_IDS, major=major))
    story = r"""created (\d+) between created (\d+) cloned \1 (\d+) cloned \2 (\d+) executable (\d+)
        ran 0 0 ran \5 \3 ran \5 \4"""
    found = re.fullmatch(r"\s".join(story.split()), output)
    assert found and len(set(found.groups())) == 5, output
    assert simulator.violations(work) == []


def test_a_cupti_callback_gets_the_parameters_of_its_call(work):
    before = r"""
        void show(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData *call) {
            if (call->callbackSite != CUPTI_API_ENTER) return;
            if (call->symbolName) printf("%u\n", ((cuLaunchKernel_params *)call->functionParams)->blockDimX);
            else printf("%zu\n", ((cuMemcpyHtoD_v2_params *)call->functionParams)->ByteCount);
        }"""
    body = """
        OK(cudaMalloc(&memory, 8)); OK(cuptiSubscribe(&subscriber, (CUpti_CallbackFunc)show, 0));
        OK(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API));
        OK(launch("k", 0)); OK(cuMemcpyHtoD(memory, "bytes", 5));"""
    assert run(work, body, before=before) == ["32", "5"]


def test_the_set_of_cuda_13_has_its_own_versions_and_abis(work):
    body = r"""
        int driver, runtime; enum cudaStreamCaptureStatus status; size_t count = 9, size = 200; char text[200];
        struct cudaDeviceProp device; OK(cudaDriverGetVersion(&driver)); OK(cudaRuntimeGetVersion(&runtime));
        EXPECT(CUDA_VERSION, driver); EXPECT(CUDA_VERSION, runtime); EXPECT(13, driver / 1000);
        open_device(); OK(cudaDeviceSynchronize()); OK(cudaGetDeviceProperties(&device, 0));
        OK(cudaStreamGetCaptureInfo(stream, &status, 0, 0, 0, 0, &count)); EXPECT(0, count);
        EXPECT(2, cudaMalloc(&memory, 1L << 40)); OK(cudaLogsDumpToMemory(0, text, &size, 0));
        printf("%d\n%s", device.multiProcessorCount, text);"""
    assert messages(run(work, body, major=13)) == ["108", "E Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2"]
    assert {"cuCtxSynchronize_v2", "cuStreamGetCaptureInfo_v3"} <= simulator.report(work)["internal_calls"].keys()
    run(work, "EXPECT(35, cudaFree(0));", major=13, driver_version=12090)
