"""What is blamed, and at which line, when a job ends badly."""

import signal
import sys

import pytest
import pythons
import simulator
from diagnosing import build, finding, simulate, start, stop
from harness import without_a_driver

pytestmark = pytest.mark.usefixtures("simulated")
WITH_SIMULATOR = {"LD_LIBRARY_PATH": simulator.FOLDER}
RANK = """import ctypes, os
class Id(ctypes.Structure): _fields_ = [("bytes", ctypes.c_char * 128)]
nccl, cudart = ctypes.CDLL("libnccl.so.2"), ctypes.CDLL("libcudart.so.12")
rank, id, comm, data = int(os.environ["RANK"]), Id(), ctypes.c_void_p(), ctypes.c_void_p()
if rank == 0: nccl.ncclGetUniqueId(ctypes.byref(id)); open("id", "wb").write(bytes(id))
id = Id.from_buffer_copy(open("id", "rb").read())
cudart.cudaSetDevice(rank), cudart.cudaMalloc(ctypes.byref(data), 64)
import loader
if rank == 1 and os.environ["STAGE"] == "join": loader.load()
nccl.ncclCommInitRank(ctypes.byref(comm), 2, id, rank)
for step in range(3):
    if rank == 1 and step == 2: loader.load()
    nccl.ncclAllReduce(data, data, ctypes.c_size_t(4), 7, 0, comm, None)
"""
JOB = """RANK=0 "$1" rank.py & first=$!
until [ -s id ]; do sleep 0.1; done
RANK=1 "$1" rank.py & second=$!
until [ -e late ]; do sleep 0.1; done
sleep 2.2; kill -9 $first $second; wait
"""


@pytest.mark.parametrize(("stage", "words"), [("join", "never joined"), ("step", "never called")])
def test_the_line_of_the_rank_that_never_came(work, stage, words):
    (work.path / "rank.py").write_text(RANK)
    (work.path / "loader.py").write_text("import time\ndef load():\n    open('late', 'w')\n    time.sleep(60)\n")
    (work.path / "job.sh").write_text(JOB)
    work.run("sh", "job.sh", sys.executable, env=WITH_SIMULATOR | {"GPUSIM_DEVICES": "A,B", "STAGE": stage})
    first = work.json("diagnose")[0]
    assert first["id"] == "hang" and f"rank 1, which {words}" in first["title"] and "at loader.py:4" in first["title"]


def test_a_hang_that_a_scheduler_ends_has_its_age(work):
    """So many waits came before it that only its age makes it a hang."""
    build(work, 'for (int i = 0; i < 20; i++) use(0); puts(""); fflush(stdout); cudaDeviceSynchronize()')
    stop(start(work, env={"GPUSIM_INJECT": "cudaDeviceSynchronize:21:hang"}), after=3.2, by=signal.SIGTERM)
    finding(work, "hang", "hung in cudaDeviceSynchronize for")


@pytest.mark.parametrize(("status", "severity"), [(1, "error"), (0, "note")])
def test_a_forked_worker_that_hands_its_error_to_its_parent(work, status, severity):
    main = f"int device; use(0); if (!fork()) {{ cudaGetDevice(&device); exit(0); }} wait(0); return {status}"
    simulate(work, main, status)
    finding(work, "fork-after-init", "spawn", severity=severity)


def test_a_crash_has_its_line_in_python(work):
    (work.path / "job.py").write_text('import ctypes\nctypes.CDLL("libcudart.so.12").cudaSetDevice(0)\n')
    work.run(sys.executable, "job.py", env=WITH_SIMULATOR | {"GPUSIM_INJECT": "cudaSetDevice:1:segv"})
    assert "At job.py:2" in work.gputrace("diagnose", status=(1,)).stdout


def test_a_crash_has_its_line_in_c(work):
    simulate(work, "use(0); cudaMalloc(&buffer, 8)", -signal.SIGSEGV, inject="cudaMalloc:1:segv")
    assert "At app.c:" in work.gputrace("diagnose", status=(1,)).stdout


def test_a_failed_program_did_nothing_on_the_cpu_either(work):
    simulate(work, "return !!cuInit(0)", 1, devices="")
    lines = work.gputrace("diagnose", status=(1,)).stdout.splitlines()
    at = lines.index("error: No work reached a GPU. [gpu-unused]")
    assert lines[at + 1] == ""


def test_a_paused_run_may_have_used_the_gpu(work):
    simulate(work, "use(0)", env={"GPUTRACE_PAUSED": 1})
    assert work.json("diagnose") == []


@without_a_driver
def test_an_optional_library_does_not_lead_a_failure(work):
    done = work.run(sys.executable, "-c", "import ctypes\ntry: ctypes.CDLL('libnvidia-ml.so.1')\nfinally: exit(3)")
    assert done.returncode == 3
    assert work.json("diagnose")[0]["id"] == "program-failed"


@without_a_driver
def test_an_optional_library_that_a_launcher_lacks_is_no_finding(work):
    build(work, "use(0)")
    script = "import ctypes, os\ntry: ctypes.CDLL('libnvidia-ml.so.1')\nexcept OSError: exit(os.system('./app'))"
    assert work.run(sys.executable, "-c", script).returncode == 0
    assert work.json("diagnose") == []


def test_a_failure_is_not_placed_in_a_packages_exit_handler(work):
    handler = 'compile("import time; time.sleep(0.2)", "/lib/site-packages/package/tidy.py", "exec")'
    script = f"{pythons.OPENING}; import atexit; atexit.register(exec, {handler}, {{}}); exit(3)"
    assert work.run(pythons.path("3.12"), "-c", script).returncode == 3
    assert "tidy.py" in work.gputrace("lines").stdout and "tidy.py" not in str(finding(work, "program-failed"))


@without_a_driver
def test_a_frameworks_missing_library_names_its_extra_and_the_driver(work):
    source = 'int load() { return !dlopen("libcudart.so.12", RTLD_NOW); }'
    library = work.library("site-packages/tensorflow/libtensorflow_framework.so.2", source)
    work.compile("app", "int main() { return load(); }", library, "-Wl,-rpath,$ORIGIN/site-packages/tensorflow")
    assert work.run().returncode == 1
    first = work.json("diagnose")[0]
    assert first["commands"][0] == "pip install 'tensorflow[and-cuda]'"
    assert "no NVIDIA driver either" in str(first["evidence"])
