"""Whatever goes wrong around it, the shim is never the reason that a program dies."""

import ctypes.util
import shutil

import pytest
import simulator
from harness import SHIM
from stand_ins import QUIET, devices, program, total

MANY = "for (int i = 0; i < 400000; i++) sum += cudaSetDevice(i * 2654435761u >> 1) + 1;"
USE_UP_DESCRIPTORS = 'setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}); while (open("app", O_RDONLY) >= 0)'
WITH_CALLBACK = QUIET + "int cudaFree(void (*during)(void)) { during(); return 3; }"


def busy_program(work, midway="", before=""):
    main = f'long sum = cudaSetDevice(7); errno = 0; {midway}; errno = 0; {MANY} printf("%ld %d\\n", sum, errno)'
    program(work, main, source=QUIET, before="#include <sys/resource.h>\n" + before)


def one_warning(run, words):
    (warning,) = run.stderr.splitlines()
    assert warning.startswith("gputrace: ") and words in warning


def assert_readable_and_says_so(work):
    assert devices(work)[0] == 7
    (summary,) = work.json("summary")
    assert 0 < total(work)["calls"] < 400001
    assert total(work)["calls"] + summary["lost_calls"] == 400001


def test_full_disk(work, on_tmpfs):
    busy_program(work)
    run = on_tmpfs("size=700k")
    assert (run.returncode, run.stdout) == (0, "400000 0\n")
    one_warning(run, "the disk is full")
    assert_readable_and_says_so(work)


@pytest.mark.parametrize(
    ("options", "words"), [("size=8k", "the disk is full"), ("size=100k", "the disk is full"), ("ro", "read-only")]
)
def test_folder_that_takes_next_to_nothing(work, on_tmpfs, options, words):
    busy_program(work)
    run = on_tmpfs(options)
    assert (run.returncode, run.stdout) == (0, "400000 0\n")
    one_warning(run, words)


def test_file_size_limit(work):
    busy_program(work, "setrlimit(RLIMIT_FSIZE, &(struct rlimit){600000, 600000})")
    one_warning(work.run_both_ways(), "file-size limit")
    assert_readable_and_says_so(work)


def test_folder_that_cannot_be_made(work):
    busy_program(work)
    one_warning(work.run_both_ways(env={"GPUTRACE_DIR": "app/traces"}), "not a folder")


def test_folder_removed_in_mid_run(work):
    busy_program(work, 'system("rm -rf traces")')
    one_warning(work.run_both_ways(), "gone")


def test_trace_cut_short_in_mid_run(work):
    """A store to a mapped page that is gone raises SIGBUS, as it does when a network file system fails."""
    busy_program(work, 'system("for f in traces/*.gtrace; do [ ! -e $f ] || : >$f; done")')
    one_warning(work.run_both_ways(), "cut short")


def test_trace_cut_short_while_only_the_timing_thread_writes(work):
    main = """#include <cuda_runtime_api.h>
        int main() { void *memory; cudaMalloc(&memory, 64); cudaMemset(memory, 0, 64); cudaDeviceSynchronize();
            system("for f in traces/*.gtrace; do [ ! -e $f ] || : >$f; done; sleep 1.2"); puts("alive"); }"""
    work.compile("app", main, *simulator.flags("cudart"))
    one_warning(work.run_both_ways(env=simulator.settings(work) | {"GPUTRACE_TIMING": "cupti"}), "cut short")


def test_trace_replaced_by_a_link_in_mid_run(work):
    (work.path / "victim").write_text("precious")
    busy_program(work, 'system("for f in traces/*.gtrace; do [ ! -e $f ] || ln -sf ../victim $f; done")')
    one_warning(work.run_both_ways(), "cannot write")
    assert (work.path / "victim").read_text() == "precious"


def test_planted_files_and_links_are_left_alone(work):
    program(work, "cudaSetDevice(1)", source=QUIET)
    work.traces.mkdir()
    plant = "name=traces/app.$(uname -n).$$; ln -s ../victim $name.0.gtrace; echo mine >$name.1.gtrace; exec ./app"
    assert work.run("sh", "-c", plant).returncode == 0
    link, planted, trace = sorted(work.traces.iterdir())
    assert not link.exists() and planted.read_text() == "mine\n"
    assert len(work.json("calls", trace)) == 1


def test_no_free_descriptors(work):
    busy_program(work, USE_UP_DESCRIPTORS)
    one_warning(work.run_both_ways(), "descriptor")
    assert_readable_and_says_so(work)


def test_recording_goes_on_once_descriptors_are_free_again(work):
    busy_program(work, f"{USE_UP_DESCRIPTORS}; {MANY} close(15)")
    work.run_both_ways()
    assert 398000 < total(work)["calls"] < 420000
    assert "stopped growing" not in work.gputrace("summary").stderr


def test_function_that_is_first_called_without_a_free_descriptor(work):
    before = "#include <sys/resource.h>\nint cudaFree(void *);"
    main = f"cudaSetDevice(1); {USE_UP_DESCRIPTORS}; cudaFree(getpid); close(15); cudaFree(getpid)"
    program(work, main, before=before, source=WITH_CALLBACK)
    one_warning(work.run_both_ways(), "descriptor")
    assert [call["function"] for call in work.json("calls")] == ["cudaSetDevice", "cudaFree", "cudaFree"]
    assert work.gputrace("summary").stderr == ""


def test_trace_that_starts_without_a_free_descriptor(work):
    busy_program(work, f"if (fork()) return wait(NULL) < 0; {USE_UP_DESCRIPTORS}; cudaSetDevice(1); close(15)")
    one_warning(work.run_both_ways(), "descriptor")
    assert total(work)["calls"] > 398000
    assert total(work)["calls"] + work.json("summary")[0]["lost_calls"] == 400002


def test_full_disk_is_reported_after_a_shortage_that_has_passed(work):
    limit = "setrlimit(RLIMIT_FSIZE, &(struct rlimit){600000, 600000})"
    busy_program(work, f"{USE_UP_DESCRIPTORS}; {MANY} close(15); {limit}")
    first, second = work.run_both_ways().stderr.splitlines()
    assert "descriptor" in first and "file-size limit" in second


@pytest.mark.parametrize(
    ("fault", "afterwards"),
    [(USE_UP_DESCRIPTORS, "close(15)"), ("setrlimit(RLIMIT_FSIZE, &(struct rlimit){400000, 400000})", "")],
    ids=["for a while", "for good"],
)
def test_call_that_ends_while_nothing_can_be_written_is_not_blamed_for_a_crash(work, fault, afterwards):
    before = f"""#include <sys/resource.h>
        int cudaFree(void *); static long sum; static void fill_the_lane(void) {{ {fault}; {MANY} }}"""
    main = f"cudaSetDevice(1); cudaFree(fill_the_lane); {afterwards}; {MANY} *(volatile int *)8 = 0"
    program(work, main, before=before, source=WITH_CALLBACK)
    assert "outside any recorded GPU call" in work.run_both_ways(status=-11).stderr
    assert work.json("crash")[0]["call"] is None
    (outer,) = work.calls("cudaFree")
    assert outer["status"] == 3
    assert len(work.json("calls", "--depth", 0, "--limit", 9)) == (9 if afterwards else 2)


def refusing(work, system_call, argument, comparison, operand, error):
    """A launcher of `app` under which one system call fails when its argument compares so, as a file system would."""
    source = f"""#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <stddef.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main() {{
            struct sock_filter rules[] = {{
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_{system_call}, 0, 3),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[{argument}])),
                BPF_JUMP(BPF_JMP | {comparison} | BPF_K, {operand}, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | {error}),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){{6, rules}}) == 0)
                execl("app", "app", NULL);
            return 1;
        }}"""
    return work.compile("refuse", source)


def test_file_system_that_cannot_map_files(work):
    busy_program(work)
    one_warning(work.run_both_ways(refusing(work, "mmap", 3, "BPF_JSET", "MAP_SHARED", "ENODEV")), "cannot map files")
    assert list(work.traces.iterdir()) == []


def test_quota_used_up_in_mid_run(work):
    busy_program(work)
    one_warning(work.run_both_ways(refusing(work, "pwrite64", 3, "BPF_JGE", 600000, "EDQUOT")), "quota")
    assert_readable_and_says_so(work)


@pytest.mark.parametrize("allowed_bytes", [0, 65536])
def test_quota_that_shows_only_when_space_is_reserved(work, allowed_bytes):
    """A file system that allocates late takes the writes, and would kill the program at a store to the mapping."""
    busy_program(work)
    one_warning(work.run_both_ways(refusing(work, "fallocate", 2, "BPF_JGE", allowed_bytes, "EDQUOT")), "quota")
    if allowed_bytes:
        assert work.json("summary")[0]["lost_calls"] == 400001
    else:
        assert list(work.traces.iterdir()) == []


def test_warning_to_a_closed_pipe(work):
    busy_program(work, 'int ends[2]; pipe(ends); dup2(ends[1], 2); close(ends[0]); system("rm -rf traces")')
    work.run_both_ways()


def test_program_that_closes_and_reuses_every_descriptor(work):
    reuse = """for (int fd = 3; fd < 1024; fd++) close(fd);
        for (int fd = 3; fd < 64; fd++) open("mine", O_WRONLY | O_CREAT, 0600)"""
    busy_program(work, reuse)
    work.run_both_ways()
    assert total(work)["calls"] == 400001
    assert (work.path / "mine").stat().st_size == 0


def test_tiny_thread_stack(work):
    """It sees a first call, a failure's backtrace, flushes, the size cap and a search for a missing library."""
    before = f"""#include <limits.h>
        static void *work(void *unused) {{
            long sum = cudaSetDevice(-1); dlopen("libcudnn.so.5", RTLD_NOW); {MANY} return (void *)sum; }}"""
    main = """pthread_attr_t small; pthread_t thread; void *sum;
        pthread_attr_init(&small); pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
        pthread_create(&thread, &small, work, NULL); pthread_join(thread, &sum); printf("%ld\\n", (long)sum)"""
    program(work, main, before=before, source="int cudaSetDevice(int d) { return d < 0; }")
    work.run_both_ways(env={"GPUTRACE_MAX_SIZE": "1M"})
    assert total(work)["calls"] == 400001


@pytest.mark.parametrize(
    ("spawn", "calls_of_children"),
    [
        ("if (!fork()) _exit(cudaSetDevice(-1))", 40),
        ('if (!vfork()) _exit(execl(argv[0], argv[0], "child", NULL))', 40),
        ("if (!vfork()) _exit(3)", 0),
        ('posix_spawn(&(pid_t){0}, argv[0], NULL, NULL, (char *[]){argv[0], "child", NULL}, environ)', 40),
    ],
    ids=["fork", "vfork and exec", "vfork and exit", "posix_spawn"],
)
def test_new_processes_while_other_threads_record(work, spawn, calls_of_children):
    before = """#include <spawn.h>
        static volatile int done; static _Atomic long made;
        static void *work(void *unused) { for (; !done; made++) cudaSetDevice(1); return NULL; }"""
    main = f"""if (argc > 1) return cudaSetDevice(-1);
        pthread_t threads[2]; int status;
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
        for (int i = 0; i < 40; i++) {{ {spawn}; wait(&status); printf("%d\\n", status); fflush(stdout); }}
        done = 1;
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        fprintf(stderr, "%ld", (long)made)"""
    program(work, main, before=before, source=QUIET)
    made = int(work.run_both_ways().stderr)
    assert total(work)["calls"] == made + calls_of_children


def test_calls_from_a_signal_handler(work):
    before = """#include <sys/time.h>
        static volatile long handled; static void on_alarm(int number) { cudaSetDevice(-1); handled++; }"""
    main = f"""long sum = 0; signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{{{0, 50}}, {{0, 50}}}}, NULL); {MANY}
        setitimer(ITIMER_REAL, &(struct itimerval){{0}}, NULL); printf("%ld\\n", sum);
        fprintf(stderr, "%ld", handled)"""
    program(work, main, before=before, source=QUIET)
    handled = int(work.run_both_ways().stderr)
    assert handled > 0 and total(work)["calls"] == 400000 + handled
    assert sum(device >= 0 for device in devices(work)) == 400000


def test_calls_from_destructors(work):
    before = """static pthread_key_t key;
        static void again(void *round) { cudaSetDevice((long)round); pthread_setspecific(key, (char *)round + 1); }
        static void *work(void *unused) { cudaSetDevice(0); pthread_setspecific(key, (void *)1); return NULL; }
        __attribute__((destructor)) static void last(void) { cudaSetDevice(9); }"""
    main = """pthread_key_create(&key, again);
        for (int i = 0; i < 50; i++) { pthread_t t; pthread_create(&t, NULL, work, NULL); pthread_join(t, NULL); }"""
    program(work, main, before=before, source=QUIET)
    work.run_both_ways()
    assert devices(work) == [0, 1, 2, 3, 4] * 50 + [9]
    assert sum(file.stat().st_size for file in work.traces.iterdir()) < 1 << 20


def test_cancellation_happens_only_where_it_would_have(work):
    before = f"""static volatile long sum;
        static void say(void *text) {{ printf("%s %ld\\n", (char *)text, sum); }}
        static void *work(void *unused) {{
            pthread_cleanup_push(say, "cancelled at"); pthread_cancel(pthread_self());
            {MANY} cudaSetDevice(-1); pthread_cleanup_pop(0); return NULL; }}"""
    main = "pthread_t t; pthread_create(&t, NULL, work, NULL); pthread_join(t, NULL); cudaSetDevice(5)"
    program(work, main, before=before, source="int cudaSetDevice(int d) { return d < 0 ? pause() : 0; }")
    assert work.run_both_ways().stdout == "cancelled at 400000\n"
    assert total(work)["calls"] == 400002


LOADING = 'cudaSetDevice(1); puts(dlopen("libcudnn.so.5", RTLD_NOW) ?: dlerror()); free(malloc(9)); cudaSetDevice(2)'


@pytest.mark.parametrize("shim_first", [True, False])
def test_preloaded_jemalloc(work, shim_first):
    jemalloc = ctypes.util.find_library("jemalloc")
    program(work, LOADING)
    plain = work.run(traced=False, preload=[jemalloc])
    traced = work.run(traced=False, preload=[SHIM, jemalloc] if shim_first else [jemalloc, SHIM])
    assert (traced.returncode, traced.stdout, traced.stderr) == (0, plain.stdout, "")
    assert devices(work) == [1, 2]


@pytest.mark.parametrize("flags", [[], ["-static-libasan"]], ids=["shared", "static"])
def test_address_sanitizer_build(work, flags):
    program(work, LOADING, "-fsanitize=address", *flags)
    assert work.run_both_ways(env={"ASAN_OPTIONS": ""}).stderr == ""
    assert devices(work) == [1, 2]


def test_address_sanitizer_still_reports_a_crash(work):
    program(
        work, "cudaSetDevice(1)", "-fsanitize=address", source="int cudaSetDevice(int d) { return *(volatile int *)8; }"
    )
    assert "AddressSanitizer: SEGV" in work.run_both_ways(status=1, env={"ASAN_OPTIONS": ""}).stderr


def test_gdb_sees_the_caller_through_the_trampoline(work):
    program(work, LOADING)
    script = [
        f"set environment LD_PRELOAD {SHIM}",
        "set breakpoint pending on",
        "break cudaSetDevice",
        "run",
        "backtrace",
        "delete",
        "continue",
    ]
    session = work.run(
        "gdb", "-nx", "-batch", *(word for line in script for word in ("-ex", line)), "./app", traced=False
    )
    assert " in main " in session.stdout and "exited normally" in session.stdout, session.stdout + session.stderr
    assert devices(work) == [1, 2]


@pytest.mark.parametrize("copied", [False, True])
def test_shim_listed_twice(work, copied):
    program(work, LOADING)
    second = shutil.copy(SHIM, work.path) if copied else SHIM
    plain, traced = work.run(traced=False), work.run(preload=[second])
    assert (traced.returncode, traced.stdout, traced.stderr) == (0, plain.stdout, "")
    assert devices(work) == [1, 2]
    assert len(list(work.traces.iterdir())) == 1
