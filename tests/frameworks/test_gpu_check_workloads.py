"""The PyTorch side of `make gpu-check`, on the simulator. This tests the checks, and says nothing about a GPU."""

import simulator
import timed
from harness import BUILD, ROOT, fetched

CHECKS = ["initialisation", "cupti_start", "attribution", "giving_way", "accuracy", "fixtures"]


def run_with_pytorch(work, *arguments):
    settings = simulator.settings(work, kernels="*gpusim*:200us")
    python = fetched("torch") / "bin/python"
    return work.run(python, *arguments, traced=False, preload=simulator.PRELOAD, env=settings, timeout=600)


def test_the_checks_of_libraries_and_the_profiler(work):
    timed.compile_cuda(work, "probe-shared", ROOT / "tests/gpu/probe.cu")
    options = ["--build", BUILD, "--probes", work.path, "--output", "out", "--only", *CHECKS]
    done = run_with_pytorch(work, ROOT / "tests/gpu/check.py", *options)
    assert done.returncode == 1 and f"the simulator and no GPU: {len(CHECKS)} of " in done.stdout, done.stdout
    assert "(): 200000 ns against" in (work.path / "out/report.md").read_text()


def test_the_training_workload_runs(work):
    done = run_with_pytorch(work, ROOT / "tests/gpu/workload.py", "training", "0")
    assert all(key in done.stdout for key in ("digest", "GPU-bound", "launch-bound")), done.stderr
