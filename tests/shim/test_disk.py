"""The disk is the program's, and recording goes on after whatever passes."""

import os
import subprocess

import pytest
from harness import SHIM
from stand_ins import QUIET, devices, program, total

CHATTER = "static void chatter(int n) { while (n--) cudaSetDevice(rand()); }"
CRASHING = "int cudaSetDevice(int device) { return device == -1 ? *(volatile int *)8 : 0; }"


@pytest.fixture
def on_small_disk(on_tmpfs):
    return lambda script: on_tmpfs("size=32m", script)


@pytest.mark.parametrize(("taken", "checkpoint"), [(0, 26), (26, 4)])
def test_a_small_disk_is_a_smaller_cap(work, on_small_disk, taken, checkpoint):
    program(work, "chatter(3000000), cudaSetDevice(-7)", before=CHATTER, source=QUIET)
    fill = "head -c {}M /dev/zero >disk/{}".format
    assert on_small_disk(f"{fill(taken, 'data')}; ./app; {fill(checkpoint, 'checkpoint')}").stderr == ""
    assert (total(work)["calls"], devices(work)[-1]) == (3000001, -7)


def test_a_disk_that_fills_up_meanwhile_is_one_too(work, on_small_disk):
    main = 'chatter(20000), system("head -c 27M /dev/zero >disk/data"), chatter(2000000), cudaSetDevice(-7)'
    program(work, main, before=CHATTER, source=QUIET)
    assert on_small_disk("./app; head -c 3M /dev/zero >disk/checkpoint").stderr == ""
    assert (total(work)["calls"], devices(work)[-1]) == (2020001, -7)


def test_the_processes_of_a_run_share_one_bound(work, on_small_disk):
    program(work, "chatter(300000)", before=CHATTER, source=QUIET)
    on_small_disk("for i in $(seq 40); do ./app; done; head -c 14M /dev/zero >disk/checkpoint")
    assert len(list(work.traces.glob("*.gtrace"))) >= 8


def test_deleted_traces_leave_the_count(work, on_small_disk):
    program(work, "chatter(600000)", before=CHATTER, source=QUIET)
    on_small_disk("for i in $(seq 6); do rm -f disk/out/*; ./app; done")
    assert next(work.traces.glob("*.gtrace")).stat().st_size > 2 << 20


def test_a_process_that_makes_no_call_takes_little(work):
    program(work, "if (argc > 9) cudaSetDevice(1)")
    work.run()
    (trace,) = work.traces.iterdir()
    assert trace.stat().st_blocks * 512 <= 16384


@pytest.mark.parametrize("calls_before", [1, 1000000])
def test_recording_resumes_after_a_full_disk(work, on_small_disk, calls_before):
    main = f"""chatter({calls_before}), system("cat /dev/zero >disk/big 2>/dev/null"), chatter(300000);
        unlink("disk/big"), usleep(20000), cudaSetDevice(-7), cudaSetDevice(-1)"""
    program(work, main, before=CHATTER, source=CRASHING)
    on_small_disk("./app || true")
    assert devices(work)[-2:] == [-7, -1]
    assert total(work)["calls"] + work.json("summary")[0]["lost_calls"] == calls_before + 300002
    assert work.json("crash")[0]["call"]["args"]["device"] == -1


@pytest.mark.parametrize(
    "accident",
    ['rename("traces", "old"), mkdir("traces", 0777)', "setuid(65534)", "setresuid(9, 9, 9)", 'chroot("lib")'],
)
def test_recording_goes_on_when_the_path_is_lost(work, accident):
    if "rename" not in accident and os.geteuid():
        pytest.skip("only root can do this")
    main = f'chatter(1); {accident}; printf("%d", dup(0)), fflush(stdout), chatter(50000), cudaSetDevice(-1)'
    program(work, main, before=CHATTER, source=CRASHING)
    done = work.run()
    assert (done.returncode, done.stdout) == (-11, "3") and "cannot write" not in done.stderr
    if "rename" in accident:
        assert "/old/" in done.stderr
        work.traces = work.path / "old"
    assert total(work)["calls"] == 50002
    assert work.json("crash")[0]["call"]["args"]["device"] == -1


def test_a_file_size_limit_is_a_smaller_cap(work):
    program(work, "chatter(1000000)", before=CHATTER, source=QUIET)
    assert work.run("sh", "-c", "ulimit -f 4096; ./app").stderr == ""
    assert total(work)["calls"] == 1000000


def test_clean_spares_a_job_in_a_container(work):
    program(work, 'cudaSetDevice(1), puts(""), fflush(stdout), getchar()', source=QUIET)
    command = ["unshare", "-Urpf", "--mount-proc", "env", f"LD_PRELOAD={SHIM}", "./app"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=work.path, env=work.environment(), **pipes) as job:
        if not job.stdout.readline():
            pytest.skip("this user cannot make a pid namespace")
        work.gputrace("clean", "--keep", 0)
        assert devices(work) == [1]
        job.communicate(b"\n")
    work.gputrace("clean", "--keep", 0)
    assert not list(work.traces.glob("*"))
