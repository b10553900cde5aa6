"""The disk is the program's, and recording goes on after whatever passes."""

import os
import shutil
import subprocess

import pytest
from harness import SHIM
from stand_ins import QUIET, devices, program, total

CHATTER = "static void chatter(int n) { while (n--) cudaSetDevice(rand()); }"
CRASHING = "int cudaSetDevice(int device) { return device == -1 ? *(volatile int *)8 : 0; }"
FILL_FOLDER = "mkdir disk/out; head -c 13M /dev/zero >disk/out/earlier.gtrace"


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


def test_runs_one_after_another_share_one_bound_and_keep_their_endings(work, on_small_disk):
    program(work, "chatter(400000), cudaSetDevice(argc > 1 ? -1 : -7)", before=CHATTER, source=CRASHING)
    sweep = "for i in $(seq 30); do GPUTRACE_RUN=run$i ./app 2>log$i; done; GPUTRACE_RUN=last ./app crash || true"
    done = on_small_disk(f"{sweep}; head -c 14M /dev/zero >disk/checkpoint")
    assert (work.path / "log1").read_text() == "" and done.stderr.count("gputrace clean") == 1
    assert len(list(work.traces.glob("*.gtrace"))) == 31
    (summary,) = work.json("summary")
    assert (total(work)["calls"], summary["lost_calls"]) == (400001, 0)
    assert work.json("crash")[0]["call"]["args"]["device"] == -1
    assert "gputrace clean" in work.gputrace("summary").stderr


@pytest.mark.parametrize("threads", [4, 8, 30])
def test_a_full_folder_keeps_the_ending_of_every_thread(work, on_small_disk, threads):
    before = f"""{CHATTER} pthread_barrier_t all;
        void *work(void *_) {{
            chatter(100000), pthread_barrier_wait(&all), cudaSetDevice(-3), pthread_barrier_wait(&all);
            return NULL; }}"""
    main = f"""pthread_t threads[{threads}]; pthread_barrier_init(&all, NULL, {threads});
        for (int i = 0; i < {threads}; i++) pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < {threads}; i++) pthread_join(threads[i], NULL);
        cudaSetDevice(-7)"""
    program(work, main, before=before, source=QUIET)
    done = on_small_disk(f"{FILL_FOLDER}; ./app; rm disk/out/earlier.gtrace")
    assert done.stderr.count("gputrace:") == 1 and "gputrace clean" in done.stderr
    assert (total(work)["calls"], (kept := devices(work))[-1], kept.count(-3)) == (100001 * threads + 1, -7, threads)


def test_a_folder_that_others_fill_meanwhile_still_keeps_the_ending(work):
    """The trace learns of it when it is large, and has dropped nothing yet."""
    fill = """for (int i = 0; i < 2100; i++) {
        char name[4096]; sprintf(name, "%s/earlier.%d.gtrace", getenv("GPUTRACE_DIR"), i), link("earlier", name); }"""
    program(work, f"chatter(400000); {fill} chatter(4000000), cudaSetDevice(-7)", before=CHATTER, source=QUIET)
    (work.path / "earlier").write_bytes(os.urandom(32 << 20))
    assert work.run().stderr.count("gputrace clean") == 1
    for earlier in work.traces.glob("earlier.*"):
        earlier.unlink()
    assert total(work)["calls"] == 4400001


def test_endings_do_not_fill_the_disk_either(work, on_tmpfs):
    program(work, "chatter(50000)", before=CHATTER, source=QUIET)
    sweep = "for i in $(seq 80); do GPUTRACE_RUN=run$i ./app 2>log; done"
    on_tmpfs("size=8m", f"{sweep}; head -c 600K /dev/zero >disk/checkpoint")
    assert "the disk is full" in (told := (work.path / "log").read_text()) and "gputrace clean" in told


def test_a_folder_is_bounded_on_a_large_disk(work):
    """Four runs at their largest are 64 GiB. Links to one file stand in for them."""
    program(work, "chatter(2000000), cudaSetDevice(-7)", before=CHATTER, source=QUIET)
    work.traces.mkdir()
    (earlier := work.path / "earlier").write_bytes(os.urandom(32 << 20))
    for number in range(2100):
        os.link(earlier, work.traces / f"earlier.{number}.gtrace")
    assert work.run().stderr.count("gputrace clean") == 1
    (trace,) = work.traces.glob("app.*")
    assert trace.stat().st_size < 2 << 20
    assert work.json("calls", trace)[-1]["args"]["device"] == -7


@pytest.mark.parametrize("before", ["", 'chroot("disk"), '])
def test_a_deleted_trace_gives_its_room_back(work, on_small_disk, before):
    used = """#include <glob.h>
        #include <sys/statvfs.h>
        long used(void) { struct statvfs s; statvfs("disk", &s); return (s.f_blocks - s.f_bfree) * s.f_frsize; }"""
    main = f"""glob_t found; chatter(500000), glob("disk/out/*", 0, NULL, &found), {before}chatter(20000);
        printf("%ld ", used()), unlink(found.gl_pathv[0]), chatter(20000), printf("%ld", used())"""
    program(work, main, before=f"{used}\n{CHATTER}", source=QUIET)
    done = on_small_disk("./app")
    earlier, later = map(int, done.stdout.split())
    assert earlier > 2 << 20 and later <= 4096
    assert done.stderr.count("is gone") == 1 and "not recorded" in done.stderr


def test_under_gvisor_a_trace_is_followed_and_let_go(work):
    sandbox = ["runsc", f"--root={work.path}/state", "--network=none", "--ignore-cgroups", "do"]
    sandbox += ["-force-overlay=false", "-cwd", str(work.path)]
    if not shutil.which("runsc") or work.run(*sandbox, "true", traced=False).returncode:
        pytest.skip("runsc is missing, or cannot start")
    is_mapped = 'system("grep -q gtrace /proc/$PPID/maps") == 0'
    main = f"""chatter(20000), rename("out", "moved"), chatter(20000), printf("%d", {is_mapped});
        system("rm moved/*"), chatter(20000), printf("%d", {is_mapped})"""
    program(work, main, before=CHATTER, source=QUIET)
    done = work.run(*sandbox, "env", f"LD_PRELOAD={SHIM}", f"GPUTRACE_DIR={work.path}/out", "./app", traced=False)
    assert (done.returncode, done.stdout, done.stderr.count("gputrace:")) == (0, "10", 1)
    assert "moved/" in done.stderr and "not recorded" in done.stderr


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
