"""On their own libraries and with no driver, frameworks behave the same traced, and the trace says why."""

import pytest
from harness import fetched, without_a_driver
from simulator import WORKLOADS

pytestmark = without_a_driver

# Framework: its environment, part of its output, and a call that it makes.
FRAMEWORKS = {
    "torch": ("torch", "available: False", "cudaGetDeviceCount"),
    "tensorflow": ("frameworks", "GPUs: []", "cudaGetDeviceCount"),
    "jax": ("frameworks", "backend: cpu", "cudaRuntimeGetVersion"),
    "cupy": ("frameworks", "cudaErrorInsufficientDriver", "ncclGetVersion"),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_same_output_and_the_missing_driver_is_in_the_trace(work, framework):
    environment, output, function = FRAMEWORKS[framework]
    python = fetched(environment) / "bin/python"
    done = work.run_both_ways(python, WORKLOADS / "no_driver.py", framework, timeout=600)
    assert output in done.stdout

    assert work.calls(function)
    attempts = [library for library in work.json("libs") if library["name"].startswith("libcuda.so")]
    assert attempts
    for attempt in attempts:
        assert attempt["path"] is None
        assert "cannot open shared object file" in attempt["error"]
        assert attempt["requested_by"]
