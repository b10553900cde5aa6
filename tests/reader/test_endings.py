"""What the reader says of how a run ended, and of whether it has."""

import shutil
import signal
import struct
import subprocess

import pytest
from diagnosing import finding
from harness import READER, SHIM

RUNTIME = """int cudaSetDevice(int n) { if (n == 9) *(volatile int *)0 = 1; return 0; }
int cudaMemset(void *p, int value, size_t size) { return 0; }"""
WORK = "cudaMemset(0, 0, 1);"
ENDING_OFFSET = 136
CONTAINER = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def build(work, body):
    work.library("lib/libcudart.so.12", RUNTIME)
    source = f"#include <sys/syscall.h>\nint main(int count, char **words) {{ {body}; return 0; }}"
    work.compile("app", source, "lib/libcudart.so.12", "-Wl,-rpath,$ORIGIN/lib")


def with_a_worker(then, worker="pause();"):
    return f"""int ready[2]; char byte; pipe(ready); {WORK}
        int worker = fork(); if (!worker) {{ {WORK} {WORK} write(ready[1], "", 1); {worker} }}
        read(ready[0], &byte, 1); {then}"""


def headline(work):
    return work.gputrace("summary").stdout.splitlines()[0]


@pytest.mark.parametrize("number", ["SIGTERM", "SIGKILL"])
def test_a_worker_that_its_parent_ended_is_not_the_story(work, number):
    build(work, with_a_worker(f"kill(worker, {number}); wait(0)"))
    told = work.gputrace("run", "./app").stderr + work.gputrace("crash").stdout + work.gputrace("diagnose").stdout
    assert "exited with status 0" in headline(work)
    assert "killed" not in told and "unknown way" not in told and "No crash" in told


def test_a_helper_that_failed_is_not_the_story(work):
    build(work, with_a_worker(f"wait(0); {WORK * 3}", worker="exit(3);"))
    work.run()
    assert "exited with status 0" in headline(work)


def test_a_raw_exit_is_an_unknown_ending(work):
    build(work, f"{WORK} raise(count > 1 ? SIGKILL : 0); syscall(SYS_exit_group, 0)")
    for arguments in ([], ["killed"]):
        work.run("./app", *arguments)
        for command in ("summary", "crash", "diagnose"):
            told = work.gputrace(command).stdout
            assert "unknown" in told and "was killed" not in told, told
        assert work.json("crash") == []
    assert "exited with status 0" in work.gputrace("run", "./app").stderr


@pytest.mark.parametrize(("name", "severity"), [("SIGKILL", "error"), ("SIGTERM", "error"), ("SIGINT", "note")])
def test_a_signal_that_nothing_explains(work, name, severity):
    build(work, f"{WORK} signal({name}, SIG_DFL); raise({name})")
    work.gputrace("run", "./app", status=(-getattr(signal, name),))
    finding(work, "killed", f"killed by {name}", severity=severity)


def test_a_crash_is_killed_only_outside_the_gpu_libraries(work):
    build(work, f"{WORK} cudaSetDevice(count > 1 ? 9 : 0); *(volatile int *)0 = 1")
    work.run()
    finding(work, "killed", "died of SIGSEGV", "NULL pointer")
    work.run("./app", "inside")
    finding(work, "crash")


def test_ranks_that_the_launcher_ended_after_a_failure(work):
    build(work, f"{WORK} if (count > 1) return 3; {WORK} raise(SIGTERM)")
    job = {"SLURM_JOB_ID": 7}
    work.gputrace("run", "./app", "fails", env=job | {"RANK": 1}, status=(3,))
    work.gputrace("run", "./app", env=job | {"RANK": 0}, status=(-signal.SIGTERM,))
    assert "rank 1" in headline(work) and "status 3" in headline(work)
    assert [each["id"] for each in work.json("diagnose") if each["severity"] != "note"] == ["program-failed"]


def test_a_crash_note_without_an_ending_is_a_crash(work):
    build(work, "cudaSetDevice(9)")
    work.run()
    (trace,) = work.traces.glob("*.gtrace")
    with trace.open("r+b") as file:
        assert struct.unpack_from("<II", file.read(4096), ENDING_OFFSET) == (2, signal.SIGSEGV)
        file.seek(ENDING_OFFSET)
        file.write(bytes(16))
    assert "died of SIGSEGV" in headline(work)
    finding(work, "crash")


@pytest.mark.skipif(subprocess.run([*CONTAINER, "true"], capture_output=True).returncode != 0, reason="no namespaces")
def test_clean_spares_a_container_until_it_has_ended(work):
    build(work, f'{WORK} puts("ready"); fflush(stdout); getchar(); syscall(SYS_exit_group, 0)')
    command = [*CONTAINER, "env", f"LD_PRELOAD={SHIM}", "./app"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=work.path, env=work.environment(), **pipes) as job:
        job.stdout.readline()
        ledger, other = work.traces / ".0123456789abcdef.size", work.traces / ".mine.size"
        ledger.touch()
        other.touch()
        assert "is running" in headline(work)
        assert "Nothing was removed" in work.gputrace("clean", "--keep", 0).stdout
        assert ledger.exists()
    work.gputrace("clean", "--keep", 0, "--dry-run")
    assert ledger.exists()
    work.gputrace("clean", "--keep", 0)
    assert list(work.traces.iterdir()) == [other]


def test_a_folder_that_takes_no_trace_is_named(work):
    build(work, WORK)
    (work.path / "file").touch()
    told = work.gputrace("run", "-o", "file/traces", "./app").stderr
    assert "nothing could be recorded in file/traces: Not a directory" in told and "no GPU activity" not in told
    assert "no GPU activity" in work.gputrace("run", "-o", "new/traces", "true").stderr
    assert not (work.path / "new").exists()


def test_a_copy_counts_once_and_the_fullest_is_read(work):
    build(work, f'{WORK} puts("ready"); fflush(stdout); getchar(); {WORK}')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([READER, "run", "-q", "./app"], cwd=work.path, env=work.environment(), **pipes) as job:
        job.stdout.readline()
        (trace,) = work.traces.glob("*.gtrace")
        shutil.copy(trace, work.traces / "a.gtrace")
    shutil.copy(trace, work.traces / "z.gtrace")
    for operands in ([], [trace, trace], [work.traces, trace], ["--all-runs"]):
        (summary,) = work.json("summary", *operands)
        assert (summary["calls"], [process["file"] for process in summary["processes"]]) == (2, [str(trace)])
    work.gputrace("clean", "--keep", 0)
    assert not list(work.traces.glob("*.gtrace"))
