"""The lines of programs without Python."""

from pathlib import Path

import pytest
import simulator
import timed


def places(call):
    return [(Path(frame["file"]).name, frame["line"], frame["function"]) for frame in call["stack"]]


def site(call):
    return Path(call["site"]["file"]).name, call["site"]["line"], call["site"]["function"]


HELPER = r"""
#include <cuda_runtime_api.h>
#line 1 "solver.c"
__attribute__((noinline)) int allocate(size_t size) { void *buffer; return 1 + cudaMalloc(&buffer, size); }
int main() { for (volatile int turn = 0; turn < 2; turn++) {
    allocate(1);
    allocate(2);
} }"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_one_helper_has_a_stack_for_each_caller(work, level):
    work.compile("app", HELPER, level, *simulator.flags("cudart"))
    work.run_both_ways()
    expected = [[("solver.c", 1, "allocate"), ("solver.c", line, "main")] for line in (3, 4)] * 2
    assert [places(call)[:2] for call in work.calls("cudaMalloc")] == expected


@pytest.mark.parametrize(("flag", "function"), [("-g0", "allocate"), ("-s", None)])
def test_without_debug_information_the_site_is_the_binary(work, flag, function):
    work.compile("app", HELPER, flag, *simulator.flags("cudart"))
    work.run_both_ways()
    assert [site(call) for call in work.calls("cudaMalloc")] == [("app", None, function)] * 4


@pytest.mark.parametrize("flags", [["-g"], ["-g", "-O3"], ["-g", "--default-stream=per-thread"]], ids=" ".join)
def test_a_launch_is_at_its_line_and_not_in_nvccs_stub(work, flags):
    (work.path / "app.cu").write_text("""template <typename T> __global__ void medium(T *) {}
    __global__ void quick() {}
    int main() {
        medium<float><<<4, 64>>>(0);
        quick<<<1, 1>>>();
        quick<<<2, 1>>>();
        return cudaDeviceSynchronize();
    }""")
    timed.compile_cuda(work, "app", "app.cu", *flags)
    timed.run(work, "cupti")
    launches = {row["label"]: (row["function"], row["device_ns"]) for row in work.json("lines") if row["launches"]}
    assert launches == {"app.cu:4": ("main", 250_000), "app.cu:5": ("main", 4000), "app.cu:6": ("main", 4000)}


def test_a_graphs_kernels_belong_to_the_lines_that_were_captured(work):
    main = """
#line 1 "graph.c"
    CUstream on = new_stream(); CUgraph graph; CUgraphExec executable; OK(cuStreamBeginCapture(on, 0));
    OK(cuLaunchKernel(named("slow"), 1, 1, 1, 1, 1, 1, 0, on, 0, 0));
    OK(cuLaunchKernel(named("medium"), 1, 1, 1, 1, 1, 1, 0, on, 0, 0));
    OK(cuLaunchKernel(named("medium"), 1, 1, 1, 1, 1, 1, 0, on, 0, 0));
    OK(cuStreamEndCapture(on, &graph)); OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++) OK(cuGraphLaunch(executable, on));
    OK(cuCtxSynchronize())"""
    timed.build(work, main)
    timed.run(work, "cupti")
    times = {row["label"]: row["device_ns"] for row in work.json("lines") if row["device_ns"]}
    assert times == {"graph.c:2": 9_000_000, "graph.c:3": 750_000, "graph.c:4": 750_000}


def test_a_frame_of_changing_size_does_not_cost_other_calls_their_stacks(work):
    source = r"""
#include <cuda_runtime_api.h>
#line 1 "solver.c"
__attribute__((noinline)) int wait_for_device(void) { return 1 + cudaDeviceSynchronize(); }
__attribute__((noinline)) int vary(int size) { volatile long pad[size]; for (int i = 0; i < size; i++) pad[i] = rand();
    return wait_for_device() + pad[0]; }
int main() { for (int i = 0; i < 21000; i++) vary(10 + i % 50 * 2);
    wait_for_device(); }"""
    work.compile("app", source, *simulator.flags("cudart"))
    work.run_both_ways()
    *_, varying, last = work.calls("cudaDeviceSynchronize")
    assert (places(varying)[1], places(last)[1]) == (("solver.c", 3, "vary"), ("solver.c", 5, "main"))


def test_libraries_may_come_and_go_while_another_thread_calls(work):
    work.library("libplugin.so", "int plugin;")
    before = """volatile int done;
    void *reload(void *unused) {
        for (int i = 0; i < 1500; i++) dlclose(dlopen("./libplugin.so", RTLD_NOW));
        done = 1;
    }"""
    main = "pthread_t other; pthread_create(&other, 0, reload, 0); while (!done) OK(cudaDeviceSynchronize())"
    timed.build(work, main, before)
    timed.run(work, "off")
    assert {row["function"] for row in work.json("lines")} == {"main"}
