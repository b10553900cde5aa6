"""The newest PyTorch, Keras and JAX train on the simulator, and plain LD_PRELOAD records them with default settings."""

import re
import subprocess

import pytest
import simulator
from harness import ROOT, fetched

JOBS = {
    "torch": ("torch-newest", "train.py", "--steps", 6),
    "torch-graphs": ("torch-newest", "graphs.py"),
    "keras": ("frameworks", "train_keras.py"),
    "keras-without-xla": ("frameworks", "train_keras.py", "--no-xla"),
    "jax": ("frameworks", "train_jax.py"),
}
TABLED = {row.partition(";")[0] for row in (ROOT / "common/api/functions.txt").read_text().splitlines()}
# Registration at load time, a profiler's own calls, and two libraries that gputrace does not trace.
LEFT_OUT = re.compile(r"__cuda(Register|Unregister)(FatBinary|FatBinaryEnd|Var)|(cupti|cuFile|cusparseLt)\w+")


def missing_from_tables(functions):
    return sorted(name for name in functions - TABLED if not LEFT_OUT.fullmatch(name))


@pytest.mark.parametrize("job", JOBS)
def test_training_is_recorded_and_read(work, job):
    using, script, *arguments = JOBS[job]
    command, options = simulator.workload(work, using, script, *arguments)
    done = work.run_both_ways(*command, **options)
    assert re.match(r"6 steps on Simulated A100|4 replays", done.stdout)
    assert "gputrace:" not in done.stderr and "NVML" not in done.stderr
    assert simulator.violations(work) == []

    # The compilers that XLA starts have traces and reports too.
    untraced, traced = (report for report in simulator.reports(work) if "kernels" in report)
    assert missing_from_tables(untraced["calls"].keys() | untraced["internal_calls"].keys()) == []
    launches = sum(kernel["launches"] for kernel in traced["kernels"])
    kernels = work.json("kernels")
    assert sum(kernel["timed_launches"] for kernel in kernels) == launches
    assert {"conv_fwd", "conv_bwd_data", "conv_bwd_filter"} <= {op["op"] for op in work.json("ops")}
    assert any(line["file"].endswith(script) and line["device_ns"] for line in work.json("lines"))

    summary = work.gputrace("summary").stdout
    assert script in summary and "exited with status 0" in summary and "Simulated A100" in summary
    findings = work.json("diagnose")
    assert [finding["id"] for finding in findings if finding["severity"] == "error"] == []
    if using == "torch-newest":
        assert findings == []
    if job == "torch":
        assert len(work.json("steps")) == 6


def functions_of(files, which):
    listing = subprocess.run(["nm", "-D", which, *files], text=True, capture_output=True).stdout
    return set(re.findall(r" [TUWw] ((?:__)?(?:cu|nccl|nvrtc|nvJitLink)\w+)", listing))


@pytest.mark.parametrize(
    ("using", "packages"), [("torch-newest", ["torch"]), ("frameworks", ["tensorflow", "jaxlib", "jax_*"])]
)
def test_the_gpu_functions_that_a_framework_imports_are_in_the_tables(using, packages):
    """XLA also has a forwarder for every export, used or not. The test above covers those that it calls."""
    (site,) = fetched(using).glob("lib/*/site-packages")
    own = [file for package in packages for file in site.glob(f"{package}/**/*.so*")]
    nvidias = [*site.glob("nvidia/*/lib/*.so*"), fetched("cuda13") / "lib/stubs/libcuda.so"]
    used = functions_of(own, "--undefined-only") & functions_of(nvidias, "--defined-only")
    assert len(used) > 200 and missing_from_tables(used) == []
