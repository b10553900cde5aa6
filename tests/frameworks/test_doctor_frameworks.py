"""`gputrace doctor` on real frameworks, with no driver and on the simulator."""

import json

import pytest
import simulator
from harness import READER, fetched, without_a_driver
from installing import ISOLATE


def doctor(work, python, *arguments, env=None, preload=()):
    """On a machine whose own CUDA toolkit, if it has one, is not on the loader's path."""
    hide = 'mount --bind /dev/null /etc/ld.so.cache; LD_PRELOAD=$0 exec "$@"'
    command = [READER, "doctor", "--json", "--python", python, *arguments]
    done = work.run(*ISOLATE, hide, " ".join(map(str, preload)), *command, traced=False, env=env, timeout=600)
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == any(each["severity"] == "error" for each in findings), done.stderr
    return findings


def environment_of(work, name, without=()):
    """A Python with the packages of a fetched one, but for those whose names start so."""
    work.run(fetched(name) / "bin/python", "-m", "venv", "--without-pip", "venv", traced=False)
    (site,) = work.path.glob("venv/lib/*/site-packages")
    for package in fetched(name).glob("lib/*/site-packages/*"):
        if not package.name.startswith(without):
            (site / package.name).symlink_to(package)
    return site


@without_a_driver
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax", "cupy"])
def test_only_the_driver_is_missing(work, framework):
    (found,) = doctor(
        work, fetched("torch" if framework == "torch" else "frameworks") / "bin/python", "--only", framework
    )
    assert found["id"] == "driver-missing"
    assert any(line.startswith(f"The probe of {framework} fails") for line in found["evidence"])


@without_a_driver
def test_onnxruntime_lacks_the_driver_and_all_its_libraries(work):
    driver, *libraries = doctor(work, fetched("onnxruntime") / "bin/python")
    assert driver["id"] == "driver-missing"
    assert all(each["id"].startswith("library-") for each in libraries)
    wanted = ["libcublas.so.13", "libcublasLt.so.13", "libcurand.so.10", "libcudart.so.13", "libcudnn.so.9"]
    assert [name for name in wanted if name not in json.dumps(libraries)] == []


@without_a_driver
@pytest.mark.parametrize(
    ("environment", "framework", "also"),
    [("frameworks", "tensorflow", "libcusolver.so.11"), ("torch", "torch", "libcurand.so.10")],
)
def test_a_framework_that_was_installed_without_nvidias_wheels(work, environment, framework, also):
    site = environment_of(work, environment, without=("nvidia", "jax"))
    # Its libraries look for NVIDIA's beside their real place.
    original = (site / framework).readlink()
    (site / framework).unlink()
    if work.run("cp", "-al", original, site, traced=False).returncode:
        work.run("cp", "-a", "--remove-destination", original, site, traced=False, check=True)
    driver, *libraries = doctor(work, "venv/bin/python", "--only", framework)
    assert driver["id"] == "driver-missing"
    wanted = ["libcudart.so.12", "libcudnn.so.9", "libcublas.so.12", "libcufft.so.11", also]
    assert [name for name in wanted if name not in json.dumps(libraries)] == []


def test_pytorch_works_on_the_simulator_beside_a_build_for_the_cpu(work):
    site = environment_of(work, "torch")
    (site / "onnxruntime.py").write_text("__version__ = '1.20.0'\nget_available_providers = list")
    (found,) = doctor(work, "venv/bin/python", preload=simulator.PRELOAD, env=simulator.settings(work))
    assert (found["id"], found["severity"]) == ("cpu-only-build", "warning")
    assert any("cudnnBackendExecute" in report["calls"] for report in simulator.reports(work))


def test_pytorch_on_a_driver_that_is_too_old(work):
    env = simulator.settings(work, driver_version=11040)
    (found,) = doctor(work, fetched("torch") / "bin/python", preload=simulator.PRELOAD, env=env)
    assert found["id"] == "driver-too-old"
