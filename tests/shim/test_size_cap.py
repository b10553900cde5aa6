"""GPUTRACE_MAX_SIZE holds, and what it drops costs neither the totals nor the shapes."""

import json
import subprocess

import pytest
import simulator
from harness import READER
from stand_ins import devices, on_four_threads, program, total

FAILING_TENTH = "int cudaSetDevice(int d) { return d % 10 == 9 ? 101 : 0; }"
NOISE = """static void noise(int rounds) {
    cudnnTensorDescriptor_t scratch; void *buffer;
    for (int i = 0; i < rounds; i++) {
        cudnnCreateTensorDescriptor(&scratch);
        cudnnSetTensor4dDescriptor(scratch, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + rand() % 999,
            1 + rand() % 999, 1, 1);
        cudnnDestroyTensorDescriptor(scratch);
        if (i % 64 == 0) { cudaMalloc(&buffer, 4096); cudaFree(buffer); }
    }
}"""


IN_FULL = {"GPUTRACE_RECORD": "work"}  # Otherwise the noise would only be counted, and fill no cap.


def file_size(work):
    (file,) = work.traces.glob("*.gtrace")
    return file.stat().st_size


@pytest.mark.parametrize(("cap", "limit"), [("1M", 1 << 20), ("1.5MiB", 3 << 19), ("5M", 5 << 20)])
def test_start_and_end_are_kept_and_totals_stay_exact(work, cap, limit):
    program(work, "for (int i = 0; i < 1500000; i++) cudaSetDevice(i)", source=FAILING_TENTH)
    work.run_both_ways(env={"GPUTRACE_MAX_SIZE": cap})
    assert limit * 0.7 < file_size(work) <= limit
    kept = devices(work)
    gap = next(index for index, device in enumerate(kept) if device != index)
    tail = next(index for index, device in enumerate(kept) if 1500000 - device == len(kept) - index)
    assert gap > 1000 and len(kept) - tail > 1000 and kept[tail:] == list(range(kept[tail], 1500000))
    assert tail - gap <= 1, "only a call that the gap cuts lies between them"
    assert work.json("summary")[0]["dropped_calls"] == kept[tail] - gap
    assert (total(work)["calls"], total(work)["errors"]) == (1500000, 150000)
    for command in ("summary", "calls", "ops", "memory", "libs"):
        shown = work.gputrace(command)
        assert "dropped" in shown.stdout + shown.stderr


def test_threads_under_the_cap(work):
    program(work, **on_four_threads(500000), source=FAILING_TENTH)
    work.run_both_ways(env={"GPUTRACE_MAX_SIZE": "2M"})
    assert file_size(work) <= 2 << 20
    assert (total(work)["calls"], total(work)["errors"]) == (2000000, 200000)


def test_no_cap(work):
    program(work, "for (int i = 0; i < 1500000; i++) cudaSetDevice(i)", source=FAILING_TENTH)
    work.run_both_ways(env={"GPUTRACE_MAX_SIZE": "0"})
    assert work.json("summary")[0]["dropped_calls"] == 0


PLAN = """typedef cudnnBackendDescriptor_t descriptor;
    #define SET(d, name, type, ...) cudnnBackendSetAttribute(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, __VA_ARGS__)
    #define NUMBERS(...) (int64_t[]){__VA_ARGS__}
    static descriptor make(cudnnBackendDescriptorType_t type) { descriptor d; cudnnBackendCreateDescriptor(type, &d);
    return d; }
    static descriptor tensor(int64_t id, int64_t n, int64_t c, int64_t side) {
        descriptor d = make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
        SET(d, TENSOR_DATA_TYPE, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_HALF});
        SET(d, TENSOR_DIMENSIONS, INT64, 4, NUMBERS(n, c, side, side));
        SET(d, TENSOR_STRIDES, INT64, 4, NUMBERS(c * side * side, side * side, side, 1));
        SET(d, TENSOR_UNIQUE_ID, INT64, 1, &id);
        cudnnBackendFinalize(d);
        return d;
    }
    /* Everything but the plan is destroyed, as frameworks do. */
    static descriptor make_plan(cudnnHandle_t handle) {
        descriptor x = tensor(1, 8, 3, 30), w = tensor(2, 16, 3, 3), y = tensor(3, 8, 16, 28);
        descriptor conv = make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
            op = make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
        descriptor graph = make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
            search = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
        descriptor config = make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
            plan = make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        SET(conv, CONVOLUTION_SPATIAL_DIMS, INT64, 1, NUMBERS(2));
        SET(conv, CONVOLUTION_FILTER_STRIDES, INT64, 2, NUMBERS(1, 1));
        cudnnBackendFinalize(conv);
        SET(op, OPERATION_CONVOLUTION_FORWARD_X, BACKEND_DESCRIPTOR, 1, &x);
        SET(op, OPERATION_CONVOLUTION_FORWARD_W, BACKEND_DESCRIPTOR, 1, &w);
        SET(op, OPERATION_CONVOLUTION_FORWARD_Y, BACKEND_DESCRIPTOR, 1, &y);
        SET(op, OPERATION_CONVOLUTION_FORWARD_CONV_DESC, BACKEND_DESCRIPTOR, 1, &conv);
        cudnnBackendFinalize(op);
        SET(graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, &op);
        SET(graph, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
        cudnnBackendFinalize(graph);
        SET(search, ENGINEHEUR_OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1, &graph);
        SET(search, ENGINEHEUR_MODE, HEUR_MODE, 1, &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
        cudnnBackendFinalize(search);
        cudnnBackendGetAttribute(search, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
            NUMBERS(0), &config);
        SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
        SET(plan, EXECUTION_PLAN_ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1, &config);
        cudnnBackendFinalize(plan);
        descriptor parts[] = {x, w, y, conv, op, graph, search, config};
        for (int i = 0; i < 8; i++) cudnnBackendDestroyDescriptor(parts[i]);
        return plan;
    }"""


def test_what_was_made_in_the_dropped_part_keeps_its_shape(work):
    main = """int main() {
        cudnnHandle_t handle; cudnnTensorDescriptor_t legacy; void *early, *kept; size_t size;
        cudaMalloc(&early, 1 << 20); cudnnCreate(&handle); noise(60000);
        descriptor plan = make_plan(handle), pack = make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
        cudnnBackendFinalize(pack);
        cudnnCreateTensorDescriptor(&legacy);
        for (int n = 1; n <= 5; n++) cudnnSetTensor4dDescriptor(legacy, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n,
            6, 7, 8);
        cudaFree(early); cudaSetDevice(1); cudaMalloc(&kept, 3 << 20); cudaSetDevice(0);
        noise(200000);
        cudnnGetTensorSizeInBytes(legacy, &size);
        cudnnBackendExecute(handle, plan, pack); cudnnBackendExecute(handle, plan, pack); }"""
    work.compile("app", "#include <cudnn.h>\n" + NOISE + PLAN + main, *simulator.flags("cudnn", "cudart"))
    env = (
        simulator.settings(work, devices="A,B", inject="cudnnBackendExecute:2:segv")
        | IN_FULL
        | {"GPUTRACE_MAX_SIZE": "2M"}
    )
    work.run_both_ways(env=env, status=-11)
    assert file_size(work) <= 2 << 20
    assert work.calls("cudnnBackendFinalize") == []

    assert work.calls("cudnnGetTensorSizeInBytes")[0]["args"]["tensorDesc"]["dims"] == [5, 6, 7, 8]
    (operation,) = work.json("ops")
    assert (operation["x"], operation["w"], operation["y"]) == ([8, 3, 30, 30], [16, 3, 3, 3], [8, 16, 28, 28])
    assert operation["workspace_bytes"] == 3 << 20
    live = {row["device"]: row["live_bytes"] for row in work.json("memory")}
    assert [live[0], live[1]] == [device["live_bytes"] for device in simulator.report(work)["devices"]]
    assert "8×3×30×30" in work.gputrace("crash").stdout


def build_on_simulator(work, main):
    work.compile(
        "app", "#include <cudnn.h>\n#include <semaphore.h>\n" + NOISE + main, *simulator.flags("cudnn", "cudart")
    )


HOARD = """static cudnnTensorDescriptor_t held[40000];
    static void hoard(int count) {
        for (int i = 0; i < count; i++) {
            cudnnCreateTensorDescriptor(&held[i]);
            cudnnSetTensor4dDescriptor(held[i], CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + i, 6, 7, 8);
        }
    }
    static void use(int count, int stride) {
        for (int i = 0; i < count; i += stride) cudnnGetTensorSizeInBytes(held[i], &(size_t){0});
    }"""


def batch_sizes_of(uses):
    return [(call["args"]["tensorDesc"].get("dims") or [None])[0] for call in uses]


def batch_sizes(work):
    return batch_sizes_of(work.calls("cudnnGetTensorSizeInBytes"))


def test_many_live_objects_from_the_dropped_part(work):
    """Some are changed or destroyed in a later part that is dropped too."""
    main = """int main() { noise(80000); hoard(8000); noise(500000);
        cudnnSetTensor4dDescriptor(held[100], CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 9999, 6, 7, 8);
        for (int i = 1; i < 100; i++) cudnnDestroyTensorDescriptor(held[i]);
        noise(500000); use(8000, 100); }"""
    build_on_simulator(work, HOARD + main)
    work.run_both_ways(env=simulator.settings(work) | IN_FULL | {"GPUTRACE_MAX_SIZE": "4M"})
    assert file_size(work) <= 4 << 20
    assert batch_sizes(work) == [1, 9999, *range(201, 8000, 100)]
    assert "are unknown" not in work.gputrace("summary").stderr


@pytest.mark.parametrize("lead", [0, 40000], ids=["from the head", "from the dropped part"])
def test_more_live_objects_than_the_trace_has_room_for(work, lead):
    """Only those that are used take room. The early one has changed in between."""
    main = f"""int main() {{ cudnnTensorDescriptor_t changed; noise({lead}); cudnnCreateTensorDescriptor(&changed);
        cudnnSetTensor4dDescriptor(changed, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 99999, 6, 7, 8); hoard(30000);
        cudnnSetTensor4dDescriptor(changed, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 6, 7, 8);
        hoard(40000); held[0] = changed; noise(300000); use(40000, 100); }}"""
    build_on_simulator(work, HOARD + main)
    work.run_both_ways(env=simulator.settings(work) | IN_FULL | {"GPUTRACE_MAX_SIZE": "2M"})
    assert file_size(work) <= 2 << 20
    assert batch_sizes(work) == list(range(1, 40000, 100))


def test_shapes_of_a_job_that_drops_blocks_while_it_is_read(work):
    """The reader is held up in the head by a full pipe, and the job drops more meanwhile."""
    main = """int main() { for (int i = 0; i < 5000; i++) cudaGetLastError();
        noise(200000); hoard(5000); noise(1200000); use(5000, 1000); puts("ready"); fflush(stdout);
        getchar(); noise(100000); }"""
    build_on_simulator(work, HOARD + main)
    env = work.environment(traced=True, env=simulator.settings(work) | {"GPUTRACE_MAX_SIZE": "16M"})
    env["GPUTRACE_RECORD"] = "all"
    listing = [READER, "calls", "--json", "--function", "cudaGetLastError,cudnnGetTensorSizeInBytes", work.traces]
    with subprocess.Popen(["./app"], cwd=work.path, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        with subprocess.Popen(listing, stdout=subprocess.PIPE) as reader:
            reader.stdout.readline()
            job.communicate(b"\n")
            uses = [call for call in map(json.loads, reader.stdout) if call["args"]]
    assert batch_sizes_of(uses) == [1, 1001, 2001, 3001, 4001]


def test_device_reset_in_the_dropped_part(work):
    main = """int main() { void *memory; cudaMalloc(&memory, 1 << 20); cudaSetDevice(1); cudaMalloc(&memory, 2 << 20);
        noise(60000); cudaDeviceReset(); cudaMalloc(&memory, 4 << 20); cudaDeviceReset(); cudaMalloc(&memory, 8 << 20);
        noise(200000); }"""
    build_on_simulator(work, main)
    work.run_both_ways(env=simulator.settings(work, devices="A,B") | IN_FULL | {"GPUTRACE_MAX_SIZE": "2M"})
    assert work.calls("cudaDeviceReset") == []
    assert [row["live_bytes"] for row in work.json("memory")] == [1 << 20, 8 << 20]


@pytest.mark.parametrize("rounds", [100, 4000], ids=["in its lane", "partly dropped"])
def test_memory_of_a_quiet_thread_that_another_freed_in_the_dropped_part(work, rounds):
    main = f"""static sem_t wanted, made; static void *memory;
        static void *allocate(void *unused) {{
            for (;;) {{ sem_wait(&wanted); cudaMalloc(&memory, 1 << 20); sem_post(&made); }} }}
        int main() {{ noise(40000); pthread_create(&(pthread_t){{0}}, NULL, allocate, NULL);
            for (int i = 0; i < {rounds}; i++) {{
                sem_post(&wanted); sem_wait(&made); cudaFree(memory);
                for (int j = 0; j < 1000000 / {rounds}; j++) cudaGetLastError();
            }}
            for (int j = 0; j < 1500000; j++) cudaGetLastError(); }}"""
    build_on_simulator(work, main)
    work.run_both_ways(env=simulator.settings(work) | IN_FULL | {"GPUTRACE_MAX_SIZE": "2M"})
    assert work.calls("cudaMalloc")[-1]["args"]["size"] == 1 << 20
    assert work.json("memory")[0]["live_bytes"] == 0


def test_more_threads_than_the_cap_has_lanes(work):
    before = """static pthread_barrier_t all;
        static void *work(void *unused) { cudaSetDevice(1); pthread_barrier_wait(&all); return NULL; }"""
    main = """pthread_t threads[8]; pthread_barrier_init(&all, NULL, 8);
        for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL)"""
    program(work, main, before=before, source=FAILING_TENTH)
    (warning,) = work.run_both_ways(env={"GPUTRACE_MAX_SIZE": "1M"}).stderr.splitlines()
    assert "GPUTRACE_MAX_SIZE or the disk has no room for more threads" in warning
    assert (total(work)["calls"], work.json("summary")[0]["lost_calls"]) == (5, 3)
