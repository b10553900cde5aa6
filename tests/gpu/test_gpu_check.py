"""`make gpu-check` without a GPU: its programs compile, its logic works, and it never passes."""

import shutil
import sys

import pytest
import simulator
import timed
from harness import BUILD, ROOT, Workspace, without_a_driver

CHECK = ROOT / "tests/gpu/check.py"


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    """Built as on a machine with a GPU, and then linked again to the simulated runtime."""
    work = Workspace(tmp_path_factory.mktemp("probes"))
    built = work.run("make", "-C", ROOT, "gpu-probes", f"BUILD={work.path}", f"NVCC={timed.nvcc()}", traced=False)
    assert built.returncode == 0 and "warning" not in built.stderr, built.stderr
    assert "usage" in work.run("gpu/probe-shared", traced=False).stderr
    work.compile("probe-shared", work.path / "gpu/probe.o", *simulator.flags("cudart"), language="c++")
    shutil.copy(work.path / "probe-shared", work.path / "probe-static")
    return work.path


def check(work, probes, *names, **settings):
    command = [sys.executable, CHECK, "--build", BUILD, "--probes", probes, "--output", "out", "--only", *names]
    done = work.run(*command, traced=False, preload=simulator.PRELOAD, env=simulator.settings(work, **settings))
    assert done.returncode == 1 and not done.stderr, done.stderr
    return (work.path / "out/report.md").read_text()


@without_a_driver
def test_without_a_gpu_it_says_so_and_fails(work):
    done = work.run("make", "-C", ROOT, "gpu-check", f"BUILD={BUILD}", traced=False)
    assert done.returncode != 0 and "no usable NVIDIA GPU" in done.stderr


def test_the_simulator_never_counts_as_a_gpu(work, probes):
    report = check(work, probes, "handle_kinds", "captures", "endings", "event_floor", fault="*probe_fault*")
    assert "Not passed, since this is the simulator and no GPU: 4 of 28" in report, report
    assert "passed: " not in report and "cupti: 2000 ns" in report
    assert simulator.violations(work) == []


def test_a_check_that_does_not_hold_is_reported(work, probes):
    report = check(work, probes, "endings", "event_floor", cupti_drop_every=2)
    assert "## FAILED: What exit" in report and "finished work has no time" in report
    assert "## simulated: The time of an empty kernel" in report


def test_the_assumptions_of_sampled_timing_can_be_checked(work, probes):
    report = check(work, probes, "sampled_totals", "graph_kernels", "event_starts")
    assert "could not be checked" not in report and "simulated: A graph's kernels" in report, report


def test_windows_can_be_checked(work, probes):
    report = check(work, probes, "window_costs", "window_totals", "killed_job", kernels="*probe_long*:100ms")
    assert "FAILED" not in report and "between windows: a launch takes" in report, report
    report = check(work, probes, "killed_job", kernels="*probe_long*:100ms", cupti="late")
    assert "## FAILED: A busy job that is killed" in report, report


def test_the_moment_of_a_fault_can_be_checked(work, probes):
    report = check(work, probes, "fault_moment", fault="*probe_fault*", kernels="*probe_spin*:1s")
    assert "simulated: A wait fails soon after the fault" in report, report


def test_pointers_can_be_checked(work, probes):
    """A planted fault heeds no pointer, and a simulated kernel divides nothing, so the others fail in the end."""
    settings = {"fault": "*probe_pointers*", "parameters": "*probe_pointers*:1+16+8", "devices": "A,B"}
    report = check(work, probes, "parameters", "bad_pointers", "reach", "not_finite", **settings)
    assert "simulated: The driver gives the places" in report and "could not be checked" not in report, report
    for words in ("3 had been freed", "3 is host memory", "3 is memory of device 1", "in reach was not", "told for []"):
        assert words in report, report
