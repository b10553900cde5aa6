"""The simulated stack really enforces the rules that the tracer's tests rely on it for."""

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


def run(work, body, status=0, **settings):
    libraries = simulator.flags("cuda", "cudart", "cudnn", "cupti", "nccl")
    work.compile("app", f"{COMMON}\nint main(void) {{ {body} return 0; }}", *libraries)
    done = work.run(traced=False, env=simulator.settings(work, **settings))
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
        OK(cuEventRecord(start, stream)); usleep(2000); OK(launch("slow", stream)); OK(cuEventRecord(stop, stream));
        EXPECT(600, cuEventQuery(stop)); OK(cuStreamSynchronize(stream)); OK(cuEventQuery(stop));
        OK(cuEventElapsedTime(&ms, start, stop)); printf("%f\n", ms);"""
    assert run(work, body, kernels="sl*:500ms") == ["500.000000"]
    assert simulator.report(work)["kernels"] == [{"name": "slow", "device": 0, "launches": 1, "device_ns": 500_000_000}]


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
    "cuda-call-in-host-function": "OK(cuLaunchHostFunc(stream, (CUhostFn)query, 0));",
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
