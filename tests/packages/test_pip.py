"""Each way of installing with pip, in a fresh environment away from the checkout."""

import shutil
import sys

import pytest
import simulator
from harness import ROOT
from installing import ISOLATE, assert_traces_crash, build_crash, package

READ = """
import gputrace
run = gputrace.load("traces")
print(sum(op["calls"] for op in run.ops() if op["op"] == "conv_fwd"), any(row["device_ns"] for row in run.kernels()))
"""
in_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the source is not a git repository")


def pip(work, *arguments, status=0, env=None):
    if not (work.path / "venv").exists():
        work.run(sys.executable, "-m", "venv", "venv", traced=False)
    done = work.run("venv/bin/python", "-m", "pip", *arguments, traced=False, env=env, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def assert_traces_pytorch_and_reads_it(work):
    command, options = simulator.pytorch(work, "train.py", "--steps", 2)
    options["env"]["LD_PRELOAD"] = " ".join(map(str, options.pop("preload")))
    traced = work.run("venv/bin/gputrace", "run", "--", *command, traced=False, **options)
    assert traced.returncode == 0, traced.stderr
    read = work.run("venv/bin/python", "-c", READ, traced=False)
    assert read.stdout == "6 True\n", read.stderr


def test_wheel(work):
    pip(work, "install", "--no-index", package("*_x86_64.whl"))
    assert_traces_pytorch_and_reads_it(work)
    assert list(work.path.glob("venv/lib/*/site-packages/gputrace/py.typed"))
    build_crash(work)
    assert_traces_crash(lambda *arguments: work.run("venv/bin/gputrace", *arguments, traced=False))
    pip(work, "uninstall", "--yes", "gputrace")
    assert [file for file in (work.path / "venv").rglob("*gputrace*") if file.is_file()] == []


@in_git
def test_git_url(work):
    pip(work, "install", f"git+file://{ROOT}", env={"CFLAGS": "-O0"})
    assert_traces_pytorch_and_reads_it(work)


def test_sdist(work):
    pip(work, "install", package("*[0-9].[0-9].tar.gz"), env={"CFLAGS": "-O0"})
    build_crash(work)
    assert_traces_crash(lambda *arguments: work.run("venv/bin/gputrace", *arguments, traced=False))


def test_a_folder_on_a_machine_that_lacks_packages(work):
    shutil.unpack_archive(package("*[0-9].[0-9].tar.gz"), work.path)
    (folder,) = work.path.glob("gputrace-*")
    hide = "mount -t tmpfs none /usr/include/elfutils; mount -t tmpfs none /usr/include/libiberty"
    pip(work, "--version")
    done = work.run(*ISOLATE, f"{hide}; cd {folder}; ../venv/bin/pip install .", traced=False)
    assert done.returncode == 1
    (line,) = [line for line in done.stderr.splitlines() if "libdw-dev" in line]
    assert line.endswith("sudo apt-get install libdw-dev libiberty-dev") and "Traceback" not in done.stderr
