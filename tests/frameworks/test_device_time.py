"""Device time under real PyTorch and cuda-bindings, on the simulator."""

import json

import pytest
import simulator
import timed

SLOW = "*conv_fwd*_w32x16x3x3*:20ms"
SLOW_KERNEL = "gpusim::conv_fwd_x8x16x32x32_w32x16x3x3()"


def reported(work):
    return {row["symbol"]: (row["launches"], row["device_ns"]) for row in work.json("kernels")}


@pytest.mark.parametrize("timing", timed.SOURCES)
def test_a_slow_convolution_tops_ops_and_kernels(work, timing):
    simulator.run_pytorch(work, "train.py", "--steps", 3, kernels=SLOW, env={"GPUTRACE_TIMING": timing})
    op, kernel = work.json("ops")[0], work.json("kernels")[0]
    assert (op["op"], op["w"], op["device_ns"]) == ("conv_fwd", [32, 16, 3, 3], timed.as_timed(timing, 60_000_000, 3))
    assert (kernel["name"], kernel["source"]) == (SLOW_KERNEL, timed.SOURCES[timing])
    assert kernel["launched_by"][0]["shape"] == op["shape"]
    truth = timed.simulated_figures(work)
    assert reported(work) == {name: (count, timed.as_timed(timing, ns, count)) for name, (count, ns) in truth.items()}
    assert simulator.violations(work) == []


def test_the_kernels_of_a_replayed_graph_are_counted_and_timed(work):
    simulator.run_pytorch(work, "graphs.py", kernels=SLOW)
    op = work.json("ops")[0]
    assert (op["w"], op["calls"], op["timed_calls"], op["device_ns"]) == ([32, 16, 3, 3], 2, 5, 100_000_000)
    assert reported(work) == timed.simulated_figures(work)
    assert simulator.violations(work) == []


def test_torch_profiler_gets_cupti_and_events_take_over(work):
    seen = json.loads(simulator.run_pytorch(work, "profiled.py", kernels=SLOW).stdout)
    assert seen[SLOW_KERNEL] == 2
    assert timed.sources(work)[-1] == ("sampled", "the program uses CUPTI itself")
    assert timed.figures(work)[SLOW_KERNEL] == (4, 4, timed.as_timed("events", 80_000_000, 3))
    assert simulator.violations(work) == []


@pytest.mark.parametrize("timing", timed.SOURCES)
def test_a_launch_through_cuda_bindings_is_named_and_timed(work, timing):
    simulator.run_pytorch(work, "bindings.py", kernels="*saxpy*:1ms", env={"GPUTRACE_TIMING": timing})
    assert timed.figures(work) == {"saxpy(float, float*, float*)": (3, 3, timed.as_timed(timing, 3_000_000, 3))}


@pytest.mark.parametrize("timing", ["sampled", "off"])
def test_the_kernels_of_a_replayed_graph_are_counted_without_cupti(work, timing):
    simulator.run_pytorch(work, "graphs.py", kernels=SLOW, env={"GPUTRACE_TIMING": timing})
    truth = timed.simulated_figures(work)
    assert {name: row[0] for name, row in reported(work).items()} == {name: row[0] for name, row in truth.items()}
    if timing == "sampled":
        assert timed.figures(work)[SLOW_KERNEL] == (5, 5, pytest.approx(100_000_000, rel=0.1))
        op = work.json("ops")[0]
        assert (op["timed_calls"], op["device_ns"]) == (5, pytest.approx(100_000_000, rel=0.1))
