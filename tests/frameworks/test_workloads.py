"""Real PyTorch and cuda-bindings run on the simulated stack, with no tracer."""

import json

import pytest
import simulator

TORCHRUN = "-m torch.distributed.run --nproc-per-node=4 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"


def run(work, *arguments, **settings):
    done = simulator.run_pytorch(work, *arguments, traced=False, **settings)
    assert simulator.violations(work) == []
    return done.stdout


def launches(report):
    return {kernel["name"]: kernel["launches"] for kernel in report["kernels"]}


def test_one_convolution_can_be_made_slow(work):
    output = run(work, "train.py", "--steps", 3, "--workers", 2, kernels="*conv_fwd*_w32x16x3x3*:20ms")
    assert output.startswith("3 steps on Simulated A100")
    slowest = max(simulator.report(work)["kernels"], key=lambda kernel: kernel["device_ns"])
    assert "conv_fwd_x8x16x32x32_w32x16x3x3" in slowest["name"]
    assert slowest["device_ns"] == 60_000_000


@pytest.mark.parametrize(("legacy", "function"), [(0, "cudnnBackendExecute"), (1, "cudnnConvolutionForward")])
def test_every_convolution_of_the_zoo_reaches_cudnn(work, legacy, function):
    shapes = json.loads(run(work, "zoo.py", env={"TORCH_CUDNN_V8_API_DISABLED": legacy}))
    report = simulator.report(work)
    kernels = " ".join(launches(report))
    assert [each["name"] for each in shapes["convolutions"] if not each["cudnn"]] == (["bf16"] if legacy else [])
    for convolution in (each for each in shapes["convolutions"] if each["cudnn"]):
        x, w = ("x".join(map(str, convolution[tensor])) for tensor in "xw")
        for direction in ("fwd", "bwd_data", "bwd_filter"):
            assert f"conv_{direction}_x{x}_w{w}" in kernels
    assert "fused_graph" in kernels
    others = {"cudnnRNNForward", "cudnnRNNBackwardWeights_v8", "cudnnBatchNormalizationBackwardEx", "cublasLtMatmul"}
    assert {function, *others} <= report["calls"].keys()


def test_the_profiler_sees_the_kernels_of_its_own_steps(work):
    counts = json.loads(run(work, "profiled.py"))
    assert list(counts.values()) == [2] * 8


def test_only_computing_calls_launch_kernels(work):
    run(work, "train.py", "--steps", 1)
    cublas_kernels = {name for name in launches(simulator.report(work)) if "cublas" in name}
    assert cublas_kernels == {"_ZN6gpusim14cublasLtMatmulEv", "_ZN6gpusim14cublasSgemm_v2Ev"}


def test_a_graph_replays_its_convolutions(work):
    run(work, "graphs.py")
    report = simulator.report(work)
    assert report["calls"]["cudaGraphLaunch"] == 4
    assert {count for name, count in launches(report).items() if "conv_fwd" in name} == {1 + 4}


def test_four_ranks_train_together(work):
    job = [*TORCHRUN.split(), "--local-addr=127.0.0.1", simulator.WORKLOADS / "distributed.py"]
    assert "4 ranks, whose numbers add up to 6" in run(work, *job, devices="A,B,C,D")
    ranks = [report for report in simulator.reports(work) if "ncclAllReduce" in report["calls"]]
    assert sorted(report["kernels"][0]["device"] for report in ranks) == [0, 1, 2, 3]


def test_cuda_bindings_launches_a_kernel(work):
    run(work, "bindings.py")
    assert launches(simulator.report(work)) == {"_Z5saxpyfPfS_": 3}
