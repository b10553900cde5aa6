"""Repeats and setters on the short path: the program sees no difference, and what matters keeps its own arguments."""

import signal

import pytest
from stand_ins import program, total

SHORT = {"GPUTRACE_FULL_CALLS": 0}
MEMSET = "int cudaMemsetAsync(void *, int, size_t, void *);"


def memsets(work, behaviour, main, **options):
    source = f"int cudaMemsetAsync(char *p, int value, size_t size, void *stream) {{ {behaviour}; return 0; }}"
    program(work, main, before=MEMSET, source=source, **options)


def pointers(work):
    return [call["args"]["devPtr"] for call in work.calls("cudaMemsetAsync")]


def test_a_repeat_has_its_sizes_and_no_pointer_but_its_own(work):
    memsets(work, "", "for (long i = 1; i <= 5000; i++) cudaMemsetAsync((void *)(i << 8), 7, 64, 0)")
    work.run(env=SHORT)
    shown = pointers(work)
    assert {(call["args"]["value"], call["args"]["count"]) for call in work.calls("cudaMemsetAsync")} == {(7, 64)}
    assert all(pointer in (None, hex(number << 8)) for number, pointer in enumerate(shown, 1))
    assert len(shown) == 5000 and shown.count(None) > 4500 and None not in shown[:3] + shown[-50:]


@pytest.mark.parametrize(("env", "calls"), [({}, 200_000), ({"GPUTRACE_RECORD": "work"} | SHORT, 5000)])
def test_a_short_program_and_one_that_asks_keep_every_argument(work, env, calls):
    memsets(work, "", f"for (long i = 1; i <= {calls}; i++) cudaMemsetAsync((void *)(i << 8), 7, 64, 0)")
    work.run(env=env)
    assert pointers(work) == [hex(number << 8) for number in range(1, calls + 1)]


@pytest.mark.parametrize("cap", ["1G", "1M"])
@pytest.mark.parametrize(("ending", "status"), [("raise(SIGKILL)", -9), ("*(volatile int *)8 = 0", -11)])
def test_the_millionth_repeat_ends_the_program(work, cap, ending, status):
    loop = "for (long i = 1;; i++) cudaMemsetAsync((void *)(i << 8), 7, 64, 0)"
    memsets(work, f"if (p == (char *)(1000000L << 8)) {ending}", loop)
    assert work.run(env={"GPUTRACE_MAX_SIZE": cap}).returncode == status
    (crash,) = work.json("crash")
    assert crash["call"]["args"]["devPtr"] == hex(1_000_000 << 8)
    assert total(work, "cudaMemsetAsync")["calls"] == 1_000_000


def test_a_repeat_that_fails_has_its_arguments_and_keeps_errno(work):
    main = """for (long i = 1; i <= 200000; i++) { errno = 5; int status = cudaMemsetAsync((void *)i, 7, 64, 0);
        if (status || errno != 5) printf("%ld %d %d\\n", i, status, errno); }"""
    memsets(work, "if ((long)p % 40000 == 0) return errno = 9, 1", main)
    assert work.run_both_ways(env=SHORT | {"GPUTRACE_MAX_SIZE": "1M"}).stdout.count(" 1 9\n") == 5
    failed = [call["args"]["devPtr"] for call in work.json("calls", "--failed")]
    assert failed[:3] == [hex(40_000 * n) for n in (1, 2, 3)] and total(work, "cudaMemsetAsync")["errors"] == 5


def test_the_first_failure_of_each_line_outlasts_the_cap(work):
    main = "long i = 0;" + "do cudaMemsetAsync((void *)++i, 7, 64, 0); while (i % 200000);\n" * 10
    memsets(work, "if ((long)p % 20000 == 10000) return 1", main)
    work.run(env=SHORT | {"GPUTRACE_MAX_SIZE": "1M"})
    failed = {int(call["args"]["devPtr"], 16) for call in work.json("calls", "--failed")}
    assert failed >= set(range(10_000, 2_000_000, 200_000)) and len(failed) < 100
    assert total(work, "cudaMemsetAsync")["errors"] == 100


def test_idle_queries_pass_on_arguments_and_results_and_are_recorded_when_they_matter(work):
    source = """int cudaSetDevice(int device) { return 0; }
        int cudaDeviceGetAttribute(long *value, int attribute, int device) {
            if (device == 700) ((int (*)(int))*value)(7);
            *value = attribute * 3 + device; return device == 500 ? 101 : 0; }"""
    main = """long sum = 0; for (int i = 0; i < 1000; i++) {
        long value = (long)cudaSetDevice; sum += cudaDeviceGetAttribute(&value, 16, i), sum += value; }
        printf("%ld", sum)"""
    program(work, main, before="int cudaDeviceGetAttribute(long *, int, int);", source=source)
    assert int(work.run_both_ways().stdout) == 101 + sum(range(48, 1048))
    calls = [(call["args"]["device"], call["status"], call["depth"]) for call in work.json("calls")]
    assert calls == [(500, 101, 0), (700, 0, 0), (7, 0, 1)]
    assert total(work, "cudaDeviceGetAttribute")["calls"] == 1000


def test_stack_words_and_floating_point_arguments_arrive(work):
    declaration = """int cudnnBatchNormalizationForwardInference(void *h, int mode, void *a, void *b, void *xd, void *x,
        void *yd, void *y, void *sd, void *s, void *bias, void *mean, long variance, double epsilon)"""
    work.library("lib/libcudnn.so.9", declaration + "{ return variance != (long)x * 3 || epsilon != 0.25; }")
    main = """int main() { int wrong = 0; for (long i = 1; i < 3000; i++)
        wrong += cudnnBatchNormalizationForwardInference(0, 1, 0, 0, 0, (void *)i, 0, 0, 0, 0, 0, 0, i * 3, 0.25);
        return wrong != 0; }"""
    work.compile("app", f"{declaration};{main}", "lib/libcudnn.so.9", "-Wl,-rpath,$ORIGIN/lib")
    assert work.run(env=SHORT).returncode == 0
    calls = work.json("calls")
    assert {call["args"]["epsilon"] for call in calls} == {0.25} and calls[1500]["args"]["x"] is None


@pytest.mark.parametrize("way_out", ["longjmp(back, 1)", "pthread_exit(0)"])
def test_a_repeat_that_is_left_without_returning(work, way_out):
    source = f"""#include <setjmp.h>
        int cudaMemsetAsync(char *p, int value, size_t size, jmp_buf back) {{
            if (p == (char *)500) {way_out}; return 0; }}"""
    before = f"""#include <setjmp.h>
        {MEMSET} static jmp_buf back; static volatile long next;
        static void *loop(void *unused) {{
            setjmp(back); while (next < 1000) cudaMemsetAsync((void *)++next, 0, 8, back); return 0; }}"""
    main = "for (int i = 0; i < 2; i++) { pthread_t id; pthread_create(&id, 0, loop, 0), pthread_join(id, 0); }"
    program(work, main, before=before, source=source)
    work.run_both_ways(env=SHORT)
    calls = work.calls("cudaMemsetAsync")
    assert len(calls) == 1000 and {call["depth"] for call in calls} == {0}
    assert [number for number, call in enumerate(calls, 1) if call["duration_ns"] is None] == [500]


def test_calls_from_signal_handlers_in_the_midst_of_repeats(work):
    before = f"""#include <sys/time.h>
        {MEMSET} static volatile long extra;
        static void on_alarm(int unused) {{ extra++, cudaMemsetAsync(0, 1, 8, 0); }}"""
    main = """signal(SIGALRM, on_alarm), setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
        for (long i = 0; i < 2000000; i++) cudaMemsetAsync((void *)i, 0, 8, 0);
        signal(SIGALRM, SIG_IGN), printf("%ld", extra)"""
    program(work, main, before=before, source="int cudaMemsetAsync(void) { return 0; }")
    extra = int(work.run(env=SHORT).stdout)
    assert extra > 50 and total(work, "cudaMemsetAsync")["calls"] == 2_000_000 + extra
    assert work.gputrace("summary").stderr == ""


@pytest.mark.parametrize("fork", ["fork()", "syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)"])
@pytest.mark.not_emulated("qemu ignores MADV_WIPEONFORK", case="SYS_clone")
@pytest.mark.not_in_gvisor("gVisor has no MADV_WIPEONFORK", case="SYS_clone")
def test_a_child_counts_in_its_own_trace(work, fork):
    loop = "for (long i = 0; i < {}; i++) cudaMemsetAsync((void *)i, 0, 8, 0)".format
    main = f"{loop(1000)}; if (!{fork}) {{ {loop(300)}; _exit(0); }} wait(0); {loop(1000)}"
    program(work, main, before=f"#include <sys/syscall.h>\n{MEMSET}", source="int cudaMemsetAsync(void) { return 0; }")
    work.run(env=SHORT)
    assert [process["calls"] for process in work.json("summary")[0]["processes"]] == [2000, 300]


def test_a_setter_that_crashes_late_is_the_call_in_flight(work):
    source = """int cudnnCreateTensorDescriptor(void **made) { *made = malloc(8); return 0; }
        int cudnnSetTensor4dDescriptor(void *d, int f, int t, int n) { return n == 4321 ? *(volatile int *)8 : 0; }"""
    work.library("lib/libcudnn.so.9", source)
    main = """int cudnnCreateTensorDescriptor(), cudnnSetTensor4dDescriptor();
        int main() { void *d; cudnnCreateTensorDescriptor(&d);
        for (int n = 0;; n++) cudnnSetTensor4dDescriptor(d, 0, 0, n, 3, 5, 7); }"""
    work.compile("app", main, "lib/libcudnn.so.9", "-Wl,-rpath,$ORIGIN/lib")
    assert work.run(env=SHORT).returncode == -signal.SIGSEGV
    call = work.json("crash")[0]["call"]
    assert (call["function"], call["args"]["n"], call["args"]["w"]) == ("cudnnSetTensor4dDescriptor", 4321, 7)
    assert total(work, "cudnnSetTensor4dDescriptor")["calls"] == 4322
