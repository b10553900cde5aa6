"""`gputrace diff` between two runs on the simulator."""

import pytest
from diagnosing import build

MAIN = """use(0); cudnnCreate(&handle); describe(8, 16);
    int algo = atoi(getenv("ALGO") ?: "1"); ask(algo); cudaMalloc(&buffer, needed);
    for (int i = 0; i < 5; i++) if (convolve(algo)) return 1;
    if (getenv("EXTRA")) dlopen(getenv("EXTRA"), RTLD_NOW);
    cudaDeviceSynchronize()"""


@pytest.fixture
def compare(work):
    """Runs the program in two environments, and gives the differences by kind, name and field."""
    build(work, MAIN)

    def run(good, bad):
        for name, env in (("good", good), ("bad", bad)):
            work.run(env=env | {"GPUTRACE_DIR": work.path / name})
        rows = work.json("diff", "good", "bad")
        return {(row["kind"], row["name"].split(" x ")[0], row["field"]): (row["good"], row["bad"]) for row in rows}

    return run


def test_equal_runs(work, compare):
    assert compare({}, {}) == {}
    assert "do not differ" in work.gputrace("diff", "good", "bad").stdout


def test_the_machine_and_the_environment(compare):
    bad = {"GPUSIM_DRIVER_VERSION": 12020, "GPUSIM_DEVICES": "Other:7.5:8G", "GPUSIM_CUDNN_CUDART_VERSION": 12010}
    found = compare({"NCCL_DEBUG": "INFO"}, bad | {"CUDA_MODULE_LOADING": "EAGER"})
    assert found.pop(("device", "device 0", "description"))[1] == "Other, compute capability 7.5, 8.00 GiB, used"
    assert found == {
        ("driver", "driver", "cuda"): ("12.9", "12.2"),
        ("library", "libcudnn", "built_for_cuda"): ("12.9", "12.1"),
        ("environment", "NCCL_DEBUG", "value"): ("INFO", None),
        ("environment", "CUDA_MODULE_LOADING", "value"): (None, "EAGER"),
    }


def test_libraries_are_paired_across_versions(work, compare):
    old, new = (work.library(f"{version}/libcufft.so.{version}", "int unused;") for version in (10, 11))
    found = compare({"EXTRA": old}, {"EXTRA": new})
    assert found == {("library", "libcufft", "version"): ("10", "11"), ("library", "libcufft", "path"): (old, new)}
    assert "cannot open" in compare({"EXTRA": old}, {"EXTRA": "libcufft.so.7.5"})["library", "libcufft", "load"][1]


def test_algorithm_workspace_and_time(work, compare):
    found = compare({"GPUSIM_KERNELS": "*conv*:1ms"}, {"ALGO": 2, "GPUSIM_KERNELS": "*conv*:4ms"})
    assert found["op", "conv_fwd", "algorithm"][1] == "CUDNN_CONVOLUTION_FWD_ALGO_GEMM"
    assert found["op", "conv_fwd", "workspace"] == (1 << 20, 2 << 20)
    assert found["op", "conv_fwd", "device_time"] == pytest.approx((1e6, 4e6), rel=0.001)
    text = work.gputrace("diff", "good", "bad").stdout
    assert "workspace: 1.00 MiB → 2.00 MiB" in text and "device time: 1.00 ms → 4.00 ms" in text


def test_the_first_call_that_fails_in_only_one(compare):
    shared = "cudaMalloc:1:2"
    found = compare(
        {"GPUSIM_INJECT": shared, "ALGO": 0}, {"GPUSIM_INJECT": f"{shared},cudnnConvolutionForward:3:5000", "ALGO": 0}
    )
    assert [name for kind, name, _ in found if kind == "failure"] == ["cudnnConvolutionForward"]
    assert "CUDNN_STATUS_EXECUTION_FAILED" in found["failure", "cudnnConvolutionForward", "call"][1]
    assert found["outcome", "process", "ending"] == ("exited with status 0", "exited with status 1")


def test_it_needs_two_traces(work):
    assert "GOOD BAD" in work.gputrace("diff", "one", status=(2,)).stderr
    assert "absent" in work.gputrace("diff", "absent", "absent", status=(2,)).stderr
