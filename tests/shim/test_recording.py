"""Threads, processes, settings and kills: every call that was made is in the trace, once."""

import os
import random
import signal
import stat
import subprocess
import time
from collections import defaultdict

import pytest
from harness import SHIM
from stand_ins import QUIET, devices, on_four_threads, program, runtime, total


def trace_bytes(work):
    return b"".join(file.read_bytes() for file in work.traces.iterdir())


def test_shim_needs_only_libc_and_exports_no_gpu_symbol():
    dynamic = subprocess.run(["readelf", "-d", "--dyn-syms", "-W", SHIM], text=True, capture_output=True).stdout
    needed = {line.split("[")[1].split(".")[0] for line in dynamic.splitlines() if "(NEEDED)" in line}
    assert {"libc"} <= needed <= {"libc", "libdl", "libpthread", "ld-linux-aarch64"}
    assert [word for word in dynamic.split() if word.startswith(("cu", "nccl", "LZ4", "XXH", "_Unwind"))] == []


def test_process_without_a_gpu_leaves_nothing(work):
    work.compile("app", 'int main() { return !dlopen("libm.so.6", RTLD_NOW) + !!dlopen("libnowhere.so", RTLD_NOW); }')
    assert work.run_both_ways(env={"GPUTRACE_MAX_SIZE": "nonsense"}).stderr == ""
    assert not work.traces.exists()


def test_file_is_private_and_named_after_the_process(work):
    program(work, 'printf("%d", getpid()); chdir("/"); cudaSetDevice(0)', source=QUIET)
    pid = work.run(env={"GPUTRACE_DIR": "new/folder"}).stdout
    (file,) = (work.path / "new/folder").iterdir()
    assert file.name.startswith("app.") and file.name.endswith(f".{pid}.0.gtrace")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_threads_keep_their_order(work):
    program(work, **on_four_threads(20000), source=QUIET)
    work.run_both_ways()
    calls, by_thread = work.json("calls"), defaultdict(list)
    for call in calls:
        by_thread[call["tid"]].append(call["args"]["device"])
    assert list(by_thread.values()) == [list(range(20000))] * 4
    assert [call["start_ns"] for call in calls] == sorted(call["start_ns"] for call in calls)


@pytest.mark.parametrize("fork", ["fork()", "syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)"])
@pytest.mark.not_emulated("qemu ignores MADV_WIPEONFORK", case="SYS_clone")
@pytest.mark.not_in_gvisor("gVisor has no MADV_WIPEONFORK", case="SYS_clone")
def test_fork_and_exec_are_one_run(work, fork):
    main = f"""if (argc > 1) return cudaSetDevice(4);
        cudaSetDevice(1);
        if (!{fork}) {{ cudaSetDevice(2); _exit(0); }}
        if (!fork()) _exit(0);
        while (wait(NULL) > 0);
        cudaSetDevice(3); execl(argv[0], argv[0], "again", NULL)"""
    program(work, main, source=QUIET, before="#include <sys/syscall.h>")
    work.run_both_ways()
    assert devices(work) == [1, 2, 3, 4]
    first, child, *rest = (call["pid"] for call in work.json("calls"))
    assert rest == [first, first] and child != first
    assert len(list(work.traces.iterdir())) == 3


def test_exec_that_fails_is_not_the_end(work):
    program(
        work,
        'cudaSetDevice(1); execv("nowhere", argv); printf("%d", errno); fflush(NULL); raise(SIGKILL)',
        source=QUIET,
    )
    work.run_both_ways(status=-9)
    assert "ended in an unknown way" in work.gputrace("summary").stdout.splitlines()[0]


def test_fork_inside_a_call(work):
    source = "int cudaSetDevice(int d) { return d == 1 && !fork(); }"
    program(work, "if (cudaSetDevice(1)) _exit(cudaSetDevice(2)); wait(NULL)", source=source)
    work.run_both_ways()
    assert [(call["args"]["device"], call["depth"], call["status"]) for call in work.json("calls")] == [
        (1, 0, 0),
        (2, 0, 0),
    ]


@pytest.mark.not_emulated("the machine's shell cannot load an aarch64 shim")
def test_children_of_a_shell_are_one_run(work):
    program(work, "cudaSetDevice(atoi(argv[1]))", source=QUIET)
    work.run("./app", "9")
    work.run_both_ways("bash", "-c", "./app 1; ./app 2; true")
    assert devices(work) == [1, 2]


@pytest.mark.not_emulated("the machine's env cannot load an aarch64 shim")
def test_the_environment_gains_only_the_runs_name(work):
    plain, traced = (set(work.run("env", traced=traced).stdout.splitlines()) for traced in (False, True))
    assert {line.partition("=")[0] for line in plain ^ traced} == {"LD_PRELOAD", "GPUTRACE_RUN"}


@pytest.mark.parametrize(
    ("env", "functions"),
    [
        ({"GPUTRACE_EXCLUDE": "cudaSet*"}, ["cudaFree", "cudaFreeHost"]),
        ({"GPUTRACE_INCLUDE": "cudaFre?, *Device"}, ["cudaSetDevice", "cudaFree"]),
        ({"GPUTRACE_INCLUDE": "cuda[A-F]*", "GPUTRACE_EXCLUDE": "*Host"}, ["cudaFree"]),
        ({"GPUTRACE_PAUSED": "1"}, []),
    ],
)
def test_choosing_what_is_recorded(work, env, functions):
    source = QUIET + "int cudaFree(void *p) { return 0; } int cudaFreeHost(void *p) { return 0; }"
    program(work, "cudaSetDevice(0); cudaFree(NULL); cudaFreeHost(NULL)", source=source)
    work.run_both_ways(env=env)
    assert [call["function"] for call in work.json("calls")] == functions
    assert len(work.json("libs")) == 1


@pytest.mark.parametrize("name", ["MAX_SIZE", "TIMING", "SYNC", "QUIET", "PAUSED"])
def test_bad_setting_gets_one_warning(work, name):
    program(work, "cudaSetDevice(1); if (!fork()) _exit(cudaSetDevice(2)); wait(NULL)", source=QUIET)
    (warning,) = work.run_both_ways(env={f"GPUTRACE_{name}": "12 parsecs"}).stderr.splitlines()
    assert f"GPUTRACE_{name}" in warning
    assert devices(work) == [1, 2]


def test_quiet_silences_warnings(work):
    program(work, "cudaSetDevice(1)", source=QUIET)
    assert work.run(env={"GPUTRACE_QUIET": 1, "GPUTRACE_TIMING": "never"}).stderr == ""


def test_secrets_stay_out(work):
    program(work, 'char secret[] = "hunter9"; cudaSetDevice(secret[argc > 99])', source=QUIET)
    arguments = ["--api-key=hunter1", "--hf_token", "hunter2", "db.password=hunter3", "https://me:hunter4@host/x"]
    env = {"AWS_SECRET": "hunter5", "NVIDIA_API_KEY": "hunter6", "TF_VAR_db": "hunter7", "CUDA_VISIBLE_DEVICES": "3,1"}
    work.run("./app", *arguments, "--tokenizer", "bert", env=env)
    shown = work.gputrace("summary", "--json").stdout
    assert b"hunter" not in trace_bytes(work) and "hunter" not in shown
    assert "bert" in shown and "--hf_token" in shown


COUNTERS = """static volatile int *finished;
    static void *work(void *index) {
        for (int i = 0;; i++) { cudaSetDevice((long)index << 28 | i); finished[(long)index] = i + 1; } }"""
START_COUNTING = """finished = mmap(NULL, 16, PROT_WRITE, MAP_SHARED, open("finished", O_RDWR), 0);
    pthread_t thread; for (long i = 1; i < 3; i++) pthread_create(&thread, NULL, work, (void *)i);
    write(1, "!", 1); work(0)"""


@pytest.mark.slow
def test_kills_lose_no_finished_call_and_duplicate_none(work):
    """GPUTRACE_TEST_KILLS=1000 makes this the long version."""
    program(work, START_COUNTING, before=COUNTERS, source=QUIET)
    chance = random.Random(7)
    for _ in range(int(os.environ.get("GPUTRACE_TEST_KILLS", 25))):
        (work.path / "finished").write_bytes(bytes(16))
        with subprocess.Popen("./app", cwd=work.path, env=work.environment(True), stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            time.sleep(chance.random() * 0.004)
            process.send_signal(signal.SIGKILL)
        finished = memoryview((work.path / "finished").read_bytes()).cast("i")
        seen = defaultdict(list)
        for call in work.json("calls"):
            seen[call["args"]["device"] >> 28].append((call["args"]["device"] & 0xFFFFFFF, call["status"]))
        for index in range(3):
            assert seen[index][: finished[index]] == [(number, 0) for number in range(finished[index])]
            assert [number for number, _ in seen[index][finished[index] :]] in ([], [finished[index]])
        for file in work.traces.iterdir():
            file.unlink()


@pytest.mark.slow
@pytest.mark.not_emulated("qemu itself grows with every thread")
def test_short_threads_grow_neither_the_file_nor_the_memory(work):
    before = """static void *work(void *unused) { cudaSetDevice(1); return NULL; }
        static long pages(void) { long size; FILE *f = fopen("/proc/self/statm", "r"); fscanf(f, "%ld", &size);
        fclose(f); return size; }
        static void churn(int count) { for (pthread_t t; count--; pthread_join(t, NULL)) pthread_create(&t,
            NULL, work, NULL); }"""
    program(
        work,
        'churn(100); long before = pages(); churn(99900); printf("%ld", pages() - before)',
        before=before,
        source=QUIET,
    )
    assert int(work.run(timeout=300).stdout) < 16
    assert total(work)["calls"] == 100_000
    assert len(trace_bytes(work)) < 3 << 20


def test_version_and_build_id_of_a_library(work):
    link = runtime(work, QUIET, flags=["-Wl,--build-id=0x0123456789abcdef"])
    (work.path / link[0]).rename(work.path / "lib/libcudart.so.12.4.99")
    (work.path / link[0]).symlink_to("libcudart.so.12.4.99")
    work.compile("app", "int cudaSetDevice(int); int main() { return cudaSetDevice(0); }", *link)
    work.run_both_ways()
    (library,) = work.json("libs")
    assert (library["name"], library["version"], library["build_id"]) == (
        "libcudart.so.12",
        "12.4.99",
        "0123456789abcdef",
    )
    assert library["path"] == str(work.path / "lib/libcudart.so.12.4.99")
