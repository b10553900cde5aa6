"""What the shim saves when a process dies, whatever state it is in."""

import re
import resource
import subprocess
from pathlib import Path

import crashing
import pytest
from crashing import die, symbols

IN_THREAD = """
static void *work(void *way) { cudaSetDevice((long)way); return NULL; }
static pthread_t start(long way) { pthread_t thread; pthread_create(&thread, NULL, work, (void *)way); return thread; }
"""
RECURSION = "static int sink(volatile int n) { volatile char pad[256]; pad[0] = n; return sink(n + 1) + pad[0]; }"


@pytest.mark.parametrize(("way", "name"), crashing.SIGNALS.items())
def test_each_fatal_signal_in_a_thread(work, way, name):
    crash = die(work, IN_THREAD + f"int main() {{ pthread_join(start({way}), NULL); }}", name)
    assert (crash["call"]["function"], crash["call"]["duration_ns"]) == ("cudaSetDevice", None)
    assert crash["tid"] == crash["call"]["tid"] != crash["pid"]
    assert symbols(crash).index("cudaSetDevice") + 1 == symbols(crash).index("work")
    assert not any("libgputrace" in frame["module"] for frame in crash["frames"])


def test_address_registers_and_build_ids(work):
    crash = die(work, "int main() { cudaSetDevice(SEGV); }")
    notes = subprocess.check_output(["readelf", "-n", work.path / crashing.LIBRARY], text=True)
    assert crash["address"] == "0x10"
    assert crash["modules"][0]["build_id"] == re.search(r"Build ID: (\w+)", notes)[1]
    page_offsets = {int(value, 16) % 4096 for value in crash["registers"].values()}
    assert int(crash["frames"][0]["offset"], 16) % 4096 in page_offsets


def test_last_words_name_the_signal_call_library_trace_and_command(work):
    crashing.build(work, "int main() { cudaSetDevice(SEGV); }")
    words = work.run().stderr
    (trace,) = work.traces.iterdir()
    assert f"SIGSEGV in cudaSetDevice ({work.path / crashing.LIBRARY})" in words
    assert f"gputrace crash {trace}" in words
    assert len(words.splitlines()) <= 4
    assert work.run(env={"GPUTRACE_QUIET": 1}).stderr == ""


@pytest.mark.parametrize("call", ["cudaSetDevice(OVERFLOW)", "pthread_join(start(OVERFLOW), NULL)"])
def test_stack_overflow(work, call):
    crash = die(work, IN_THREAD + f"int main() {{ {call}; }}")
    assert crash["stack_overflow"]
    assert (crash["call"]["function"], symbols(crash)[1]) == ("cudaSetDevice", "deeper")
    assert "more frames that repeat" in work.gputrace("crash").stdout


def test_overflow_in_a_thread_that_made_no_call(work):
    source = "int main() { pthread_t t; cudaSetDevice(0); pthread_create(&t, 0, (void *)sink, 0); pthread_join(t, 0); }"
    crash = die(work, RECURSION + source)
    assert (crash["stack_overflow"], crash["call"], symbols(crash)[1]) == (True, None, "sink")


@pytest.mark.parametrize("calls", ["set_device(OVERFLOW)", "set_device(FINE), sink(0)"])
@pytest.mark.parametrize("roles", ["load(); pthread_join(t, 0);", "overflow();"], ids=["older thread", "main"])
def test_overflow_in_a_thread_older_than_the_library(work, roles, calls):
    other = "overflow" if "load" in roles else "load"
    crashing.library(work)
    source = f"""
        static int (*volatile set_device)(int);
        static void load(void) {{ set_device = dlsym(dlopen("./{crashing.LIBRARY}", RTLD_NOW), "cudaSetDevice"); }}
        static void overflow(void) {{ while (!set_device) usleep(100); {calls}; }}
        int main() {{ pthread_t t; pthread_create(&t, 0, (void *){other}, 0); {roles} }}"""
    work.compile("app", crashing.WAYS + RECURSION + source)
    work.run_both_ways(status=-11)
    assert [crash["stack_overflow"] for crash in work.json("crash")] == [True]


def test_call_through_a_null_pointer_keeps_its_callers(work):
    crash = die(work, "int main() { return 1 + cudaSetDevice(JUMP); }")
    assert (crash["frames"][0]["module"], symbols(crash)[:3]) == (None, [None, "cudaSetDevice", "main"])


def test_corrupt_heap(work):
    source = IN_THREAD + "int main() { pthread_join(start(FINE), NULL); malloc(9000); cudaSetDevice(CORRUPT_HEAP); }"
    crashing.build(work, source, "-fno-builtin")
    status = work.run(traced=False).returncode
    assert status in (-6, -11)
    work.run_both_ways(status=status)
    (crash,) = work.json("crash")
    assert {"cudaSetDevice", "main"} <= set(symbols(crash))


def test_the_report_never_calls_the_allocator(work):
    crash = die(work, """
        static volatile int forbidden;
        void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
        void *malloc(size_t n) { if (forbidden) _exit(9); return __libc_malloc(n); }
        void *calloc(size_t n, size_t m) { if (forbidden) _exit(9); return __libc_calloc(n, m); }
        int main() { cudaSetDevice(FINE); forbidden = 1; cudaSetDevice(SEGV); }""")  # fmt: skip
    assert "main" in symbols(crash)


@pytest.mark.parametrize("holder", ["dl_iterate_phdr(stay, NULL)", 'dlopen("./stuck.so", RTLD_NOW)'])
def test_another_thread_holds_the_loader_lock(work, holder):
    work.library("stuck.so", "int stay(); __attribute__((constructor)) static void start(void) { stay(); }")
    source = f"""#include <link.h>
        static volatile int held;
        int stay() {{ held = 1; for (;;) pause(); }}
        static void *hold(void *unused) {{ {holder}; }}
        int main() {{
            pthread_t thread;
            cudaSetDevice(FINE);
            pthread_create(&thread, NULL, hold, NULL);
            while (!held) usleep(100);
            cudaSetDevice(SEGV);
        }}"""
    assert "main" in symbols(die(work, source, flags=["-rdynamic", "-Wl,-z,now"], timeout=10))


def test_crash_in_a_constructor_under_the_loader_lock(work):
    work.library("plugin.so", "__attribute__((constructor)) static void start(void) { cudaSetDevice(1); }")
    crash = die(work, 'int main() { cudaSetDevice(FINE); dlopen("./plugin.so", RTLD_NOW); }', timeout=10)
    assert {"start", "main"} <= set(symbols(crash))


@pytest.mark.parametrize("death", ["cudaSetDevice(SEGV)", "*(volatile int *)0 = 0"])
def test_forked_worker(work, death):
    source = f"""int main() {{
        int status;
        cudaSetDevice(FINE);
        if (!fork()) {death};
        wait(&status);
        printf("%d", WTERMSIG(status));
        return cudaSetDevice(FINE);
    }}"""
    crash = die(work, source, status=0)
    assert crash["pid"] != work.calls("cudaSetDevice")[0]["pid"]
    assert "main" in symbols(crash)


def test_several_threads_fault_at_once(work):
    crashing.build(work, """
        static pthread_barrier_t barrier;
        static void *work(void *unused) { pthread_barrier_wait(&barrier); cudaSetDevice(SEGV); }
        int main() {
            pthread_t thread;
            pthread_barrier_init(&barrier, NULL, 8);
            for (int i = 0; i < 8; i++) pthread_create(&thread, NULL, work, NULL);
            pthread_join(thread, NULL);
        }""")  # fmt: skip
    for _ in range(10):
        done = work.run(timeout=8)
        (crash,) = work.json("crash")
        assert (done.returncode, done.stderr.count("SIGSEGV in")) == (-11, 1)
        assert (crash["call"]["tid"], symbols(crash)[:2]) == (crash["tid"], ["cudaSetDevice", "work"])


@pytest.mark.not_emulated("qemu does not let a SIGSEGV interrupt a system call")
def test_main_does_not_outlive_a_crashing_thread(work):
    """Untraced the process dies at once, so the time that the report takes must not let it exit cleanly."""
    crashing.build(work, IN_THREAD + """int main() {
        int ends[2];
        pipe(ends), fcntl(ends[1], F_SETFL, O_NONBLOCK);
        while (write(ends[1], "x", 1) == 1);
        fcntl(ends[1], F_SETFL, 0), dup2(ends[1], 2);
        start(SEGV);
        usleep(300000);
    }""")  # fmt: skip
    work.run_both_ways(status=-11, timeout=10)


STANDARD_ERRORS = {
    "closed": "close(2);",
    "no reader": "pipe(ends), close(ends[0]), dup2(ends[1], 2);",
    "full": """pipe2(ends, O_NONBLOCK); while (write(ends[1], "x", 1) == 1);
               fcntl(ends[1], F_SETFL, 0), dup2(ends[1], 2);""",
    "no descriptors left": 'setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}); while (open("/", O_RDONLY) >= 0);',
}


@pytest.mark.parametrize("state", STANDARD_ERRORS)
@pytest.mark.not_emulated("qemu does not let a SIGSEGV interrupt a system call", case="full")
def test_unusable_standard_error(work, state):
    source = f"int main() {{ int ends[2]; cudaSetDevice(FINE); {STANDARD_ERRORS[state]} cudaSetDevice(SEGV); }}"
    assert "main" in symbols(die(work, "#include <sys/resource.h>\n" + source, timeout=10))


def test_a_smashed_stack_ends_the_backtrace(work):
    crash = die(work, """
        __attribute__((noinline)) static void smash(void) {
            memset(__builtin_frame_address(0), 0xfe, 256);
            cudaSetDevice(SEGV);
            puts("");
        }
        int main() { smash(); }""", flags=["-O0"], timeout=10)  # fmt: skip
    assert symbols(crash)[:2] == ["cudaSetDevice", "smash"]


def test_signal_from_another_process(work):
    crash = die(work, """int main() {
        cudaSetDevice(FINE);
        if (!fork()) usleep(50000), kill(getppid(), SIGABRT), _exit(0);
        cudaSetDevice(HANG);
    }""", "SIGABRT")  # fmt: skip
    assert crash["sender"] not in (None, crash["pid"])
    assert crash["call"]["function"] == "cudaSetDevice"


def test_crash_during_exit(work):
    crash = die(work, "static void late(void) { cudaSetDevice(SEGV); } int main() { atexit(late); }")
    assert crash["exiting"]


@pytest.mark.parametrize("way", ["SEGV", "ABORT"])
@pytest.mark.not_emulated("the core is qemu's own")
@pytest.mark.not_in_gvisor("gVisor dumps no core")
def test_the_core_dump_is_as_without_the_shim(work, way):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if not pattern.startswith("core") or limit == 0:
        pytest.skip("core dumps do not go to the current folder")
    crashing.build(work, f"int main() {{ cudaSetDevice({way}); }}")

    def inspect(traced):
        work.run(traced=traced, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (limit, limit)))
        (core,) = work.path.glob("core*")
        questions = ["p $_siginfo.si_signo", "p $_siginfo.si_code", "info symbol $pc"]
        questions += ["p $_siginfo._sifields._sigfault.si_addr"] if way == "SEGV" else []
        command = ["gdb", "-nx", "-batch", *(f"-ex={each}" for each in questions), "app", core]
        answers = work.run(*command, traced=False).stdout.splitlines()[-len(questions) :]
        core.unlink()
        return answers

    plain = inspect(traced=False)
    assert plain[0] == f"$1 = {11 if way == 'SEGV' else 6}"
    assert inspect(traced=True) == plain


def test_backtraces_of_failures_leave_descriptors_errno_and_exceptions_alone(work):
    source = """int main() {
        cudaSetDevice(FAIL);
        for (int file = 3; file < 100; file++) close(file);
        for (int file = 3; file < 20; file++) open("app", O_RDONLY);
        errno = 77;
        cudaSetDevice(FAIL + 1);
        printf("%d", errno);
        for (int file = 3; file < 21; file++) printf(" %ld", lseek(file, 0, SEEK_CUR));
        Dl_info info;
        dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &info);
        try { throw 1; } catch (int) { puts(info.dli_fname); }
    }"""
    crashing.build(work, source, language="c++")
    assert work.run_both_ways().stdout.startswith("77 0 0")
