"""GPUTRACE_MAX_SIZE holds, and what it drops costs neither the totals nor the shapes."""

import pytest
import simulator
from stand_ins import devices, program, total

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


def file_size(work):
    (file,) = work.traces.iterdir()
    return file.stat().st_size


@pytest.mark.parametrize(("cap", "limit"), [("1M", 1 << 20), ("1.5MiB", 3 << 19), ("5M", 5 << 20)])
def test_start_and_end_are_kept_and_totals_stay_exact(work, cap, limit):
    program(work, "for (int i = 0; i < 1500000; i++) cudaSetDevice(i)", source=FAILING_TENTH)
    work.run_both_ways(env={"GPUTRACE_MAX_SIZE": cap})
    assert limit * 0.7 < file_size(work) <= limit
    kept = devices(work)
    gap = next(index for index, device in enumerate(kept) if device != index)
    assert gap > 1000 and kept[gap:] == list(range(kept[gap], 1500000)) and len(kept) - gap > 1000
    assert work.json("summary")[0]["dropped_calls"] == 1500000 - len(kept)
    assert (total(work)["calls"], total(work)["errors"]) == (1500000, 150000)
    for command in ("summary", "calls", "ops", "memory", "libs"):
        shown = work.gputrace(command)
        assert "dropped" in shown.stdout + shown.stderr


def test_threads_under_the_cap(work):
    before = "static void *work(void *unused) { for (int i = 0; i < 500000; i++) cudaSetDevice(i); return NULL; }"
    main = """pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL)"""
    program(work, main, before=before, source=FAILING_TENTH)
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
    env = simulator.settings(work, devices="A,B", inject="cudnnBackendExecute:2:segv") | {"GPUTRACE_MAX_SIZE": "2M"}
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
