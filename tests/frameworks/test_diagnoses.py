"""Real frameworks: healthy ones raise no alarm, and the reason for running on the CPU is named."""

import pytest
import simulator
from diagnosing import alarms, finding, rerun_with_fix, silent
from harness import fetched, without_a_driver


@pytest.mark.parametrize(
    ("workload", "settings"),
    [
        # With kernels that take no time, a busy machine's loader would really starve the device.
        (("train.py", "--steps", 20, "--workers", 2, "--autotune"), {"kernels": "*nll_loss_forward*:200ms"}),
        (("zoo.py",), {}),
        (("graphs.py",), {}),
    ],
    ids=["train.py", "zoo.py", "graphs.py"],
)
def test_healthy_pytorch(work, workload, settings):
    simulator.run_pytorch(work, *workload, **settings)
    silent(work, "fallback-engine", "repeated-autotune", "call-failed", "gpu-unused")


def test_pytorch_on_fallback_engines(work):
    simulator.run_pytorch(work, "train.py", "--steps", 12, fallback_only=1)
    finding(work, "fallback-engine", "conv_fwd", "12 times", severity="warning")


def test_pytorch_on_a_card_that_is_too_small(work):
    command, options = simulator.pytorch(work, "train.py", devices="Tiny:8.0:8M")
    assert work.run(*command, **options).returncode == 1
    finding(work, "out-of-memory", "Tiny")


@without_a_driver
@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_a_framework_that_falls_back_to_the_cpu(work, framework):
    done = work.run(fetched("frameworks") / "bin/python", simulator.WORKLOADS / "no_driver.py", framework, timeout=600)
    assert done.returncode == 0
    assert alarms(work) == ["driver-missing", "gpu-unused"]


def test_cublas_on_the_cublaslt_of_an_earlier_release(work):
    (older,) = fetched("torch").glob("lib/*/site-packages/nvidia/cublas/lib/libcublasLt.so.12")
    loads = f'dlopen("{older}", RTLD_NOW); return !dlopen("{fetched("cuda12")}/lib/libcublas.so.12", RTLD_NOW);'
    work.compile("app", f"int main() {{ {loads} }}")
    work.run()
    (found,) = [each for each in work.json("diagnose") if each["id"] in ("undefined-symbol", "mixed-install")]
    assert str(older) in str(found)
    assert rerun_with_fix(work, found).returncode == 0
    assert not {"undefined-symbol", "mixed-install"} & set(alarms(work))
