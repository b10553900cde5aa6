"""`gputrace doctor` on the simulator, on NVIDIA's stub, and on frameworks that are broken in known ways."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import jobs
import pytest
import simulator
from harness import READER, fetched, without_a_driver

pytestmark = pytest.mark.usefixtures("simulated")
DRIVER = {"LD_LIBRARY_PATH": simulator.FOLDER}
CPU_TORCH = '__version__ = "2.1.0+cpu"\nclass version: cuda = None'


@pytest.fixture
def doctor(work):
    """Runs it on a Python that has only the given modules."""
    work.run(sys.executable, "-m", "venv", "--without-pip", "venv", traced=False)
    (site,) = work.path.glob("venv/lib/*/site-packages")
    (work.path / "tmp").mkdir()

    def run(*arguments, env=DRIVER, status=1, **modules):
        for name, source in modules.items():
            (site / f"{name}.py").write_text(source)
        settings = {"PATH": work.path / "venv/bin", "TMPDIR": work.path / "tmp"} | env
        done = work.gputrace("doctor", *arguments, env=settings, status=(status,))
        assert list((work.path / "tmp").iterdir()) == [] and not work.traces.exists()
        return done.stdout + done.stderr

    return run


def findings(output):
    return [json.loads(line) for line in output.splitlines()]


def only(output, kind):
    (found,) = findings(output)
    assert found["id"] == kind
    return json.dumps(found)


def test_a_healthy_machine(work, doctor):
    (work.path / "torch.py").write_text("raise SystemExit('a file in the current folder is no framework')")
    output = doctor(env=DRIVER | {"GPUSIM_DEVICES": "Small:7.5:4G,Large:9.0:80G", "GPUTRACE_PAUSED": 1}, status=0)
    assert "libcuda for CUDA 12.9 works: Small (4.00 GiB), Large (80.0 GiB)" in output
    assert "venv/bin/python3, which has no framework" in output and "Nothing wrong" in output


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "no-device"),
        ({"GPUSIM_INIT_STATUS": 803, "GPUTRACE_PAUSED": 1}, "driver-mismatch"),
        ({"GPUSIM_INIT_STATUS": 999, "GPUTRACE_EXCLUDE": "cu*"}, "no-device"),
        ({"GPUSIM_INJECT": "cuInit:1:segv"}, "crash"),
    ],
)
def test_a_broken_driver(doctor, settings, kind):
    only(doctor("--json", env=DRIVER | settings), kind)


def test_the_stub_on_the_loaders_path(work, doctor):
    (work.path / "stubs").mkdir()
    (work.path / "stubs/libcuda.so.1").symlink_to(fetched("cuda13") / "lib/stubs/libcuda.so")
    output = doctor("--json", env={"LD_LIBRARY_PATH": f"{work.path}/stubs:{simulator.FOLDER}"})
    assert "LD_LIBRARY_PATH" in only(output, "driver-stub")


@without_a_driver
def test_everything_that_is_missing_comes_in_one_round(doctor):
    lacks = {"tensorflow": "libcudnn.so.3", "jax": "libcufft.so.3", "cupy": "libcurand.so.3", "torch": "libcublas.so.3"}
    modules = {name: f"import ctypes; ctypes.CDLL('{library}')" for name, library in lacks.items()}
    found = findings(doctor("--json", env={}, onnxruntime="import no_such_module", **modules))
    assert [each["id"] for each in found if not each["id"].startswith("library-")] == ["driver-missing", "probe-failed"]
    assert [library for library in lacks.values() if not any(library in each["title"] for each in found)] == []


def test_a_build_for_the_cpu(doctor):
    assert "2.1.0+cpu" in only(doctor("--json", torch=CPU_TORCH), "cpu-only-build")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("import os; os.abort()", "died of SIGABRT"),
        ("raise SystemExit('last words')", "exited with status 1: last words"),
        ("import time; time.sleep(60)", "did not finish in 2.00 s"),
    ],
)
def test_a_framework_that_fails_away_from_the_gpu(doctor, source, words):
    assert words in only(doctor("--json", "--timeout=2s", "--only=jax", jax=source, torch=CPU_TORCH), "probe-failed")


def test_what_a_framework_says_stays_text(doctor):
    output = doctor(torch="raise ImportError('\\x1b[2J')")
    assert "\\x1b[2J" in output and "\x1b" not in output


def test_traces_can_be_kept(work, doctor):
    doctor("-o", "kept", status=0)
    assert work.json("calls", "--function", "cuInit", "kept")


def test_without_python_the_driver_is_still_checked(doctor):
    output = doctor(env=DRIVER | {"PATH": "/nowhere"}, status=0)
    assert "works: Simulated A100" in output and "no framework is checked" in output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["train.py"], "gputrace run"), (["--python", "/nowhere"], "/nowhere"), (["--timeout=0s"], "above zero")],
)
def test_bad_usage(doctor, arguments, words):
    assert words in doctor(*arguments, status=2)


def test_an_interrupt_leaves_no_probe_and_no_folder(work):
    (work.path / "tmp").mkdir()
    environment = work.environment(env=DRIVER | {"GPUSIM_INJECT": "cuInit:1:hang", "TMPDIR": work.path / "tmp"})
    with subprocess.Popen([READER, "doctor"], env=environment) as process:
        (trace,) = jobs.eventually(lambda: list(work.path.glob("tmp/*/*.gtrace")))
        probe = Path("/proc", trace.name.split(".")[-3], "cmdline")
        assert probe.read_bytes()
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert list((work.path / "tmp").iterdir()) == []
    jobs.eventually(lambda: not probe.exists() or not probe.read_bytes())
