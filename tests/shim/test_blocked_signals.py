"""A thread that blocks the signals of faults is protected like any other, and sees the mask that it asked for."""

import crashing
import pytest
from crashing import die, survive, symbols
from stand_ins import QUIET, program

COMMON = """#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <ucontext.h>
static sigset_t all, only;
static void block(void) { sigfillset(&all), sigaddset(&only, SIGSEGV), pthread_sigmask(SIG_BLOCK, &all, NULL); }
static void *show(void *unused) {
    sigset_t now;
    sigprocmask(SIG_BLOCK, NULL, &now);
    dprintf(1, "%d%d ", sigismember(&now, SIGSEGV), sigismember(&now, SIGBUS));
}
static void mine(int number) { dprintf(1, "handler "); }
static void in_thread(void *(*run)(void *)) { pthread_t t; pthread_create(&t, NULL, run, NULL), pthread_join(t, NULL); }
"""


@pytest.mark.parametrize(
    "fault",
    [
        "cudaSetDevice(SEGV)",
        "fault(NULL)",
        "in_thread(fault)",
        'system(":"), fault(0)',
        "ppoll(0, 0, &(struct timespec){0}, &all), fault(0)",
    ],
)
def test_a_blocked_fault_kills_without_the_handler_and_has_a_backtrace(work, fault):
    source = f"""__attribute__((noinline)) void *fault(void *unused) {{ *(volatile int *)16 = 0; }}
        int main() {{ cudaSetDevice(FINE), signal(SIGSEGV, mine), block(); {fault}; return 0; }}"""
    assert symbols(die(work, COMMON + source))[0] in ("fault", "cudaSetDevice")


def test_a_block_that_was_inherited_hides_no_crash(work):
    source = (
        'int main(int n) { if (n < 2) block(), execl("./app", "app", "again", NULL); show(0); cudaSetDevice(SEGV); }'
    )
    assert "main" in symbols(die(work, COMMON + source))


CHILD = '(char *[]){"app", "child", NULL}'
HEIRS = {
    "thread": "in_thread(show)",
    "fork": "if (!fork()) show(0), _exit(0)",
    "exec": f'if (!fork()) execv("./app", {CHILD})',
    "vfork": f'if (!vfork()) execv("./app", {CHILD})',
    "posix_spawn": f'posix_spawn(&(pid_t){{0}}, "./app", NULL, NULL, {CHILD}, NULL)',
    "siglongjmp": "sigjmp_buf b; if (!sigsetjmp(b, 1)) sigprocmask(SIG_UNBLOCK, &all, 0), siglongjmp(b, 1); show(0)",
    "setcontext": "static ucontext_t c; static int again; getcontext(&c); "
    "if (!again++) sigprocmask(SIG_UNBLOCK, &all, 0), setcontext(&c); show(0)",
    "ppoll": "ppoll(NULL, 0, &(struct timespec){0}, &(sigset_t){0}), show(0)",
}


NEW_PROGRAM = pytest.mark.not_emulated("qemu does not pass a blocked SIGSEGV on to a new program")


@pytest.mark.parametrize("heir", [pytest.param(h, marks=[NEW_PROGRAM] if CHILD in HEIRS[h] else []) for h in HEIRS])
def test_the_mask_is_passed_on_as_it_was_asked_for(work, heir):
    source = f"""int main(int n) {{
        if (n > 1) return show(0), 0;
        cudaSetDevice(FINE), block(), cudaSetDevice(FINE); {HEIRS[heir]}; wait(NULL), show(0); }}"""
    assert survive(work, COMMON + source) == "11 11 "


ENDS_OF_A_BLOCK = {
    "unblock": "block(), sigprocmask(SIG_UNBLOCK, &all, NULL)",
    "siglongjmp": "sigjmp_buf b; if (!sigsetjmp(b, 1)) sigprocmask(SIG_BLOCK, &only, NULL), siglongjmp(b, 1)",
    "return from a handler": "signal(SIGUSR1, block), raise(SIGUSR1)",
    "return from a fault's handler": "signal(SIGSEGV, first_call), raise(SIGSEGV)",
    "bare system call": "block(), syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){0}, NULL, 8)",
    "bare system call, of one signal": "sigprocmask(SIG_BLOCK, &only, NULL), "
    "syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){0}, NULL, 8)",
    "sigsetmask": "sigprocmask(SIG_BLOCK, &only, NULL), sigsetmask(0)",
}


@pytest.mark.parametrize("end", ENDS_OF_A_BLOCK)
def test_a_fault_is_handled_again_once_the_block_has_ended(work, end):
    source = f"""static char *page;
        static void repair(int number) {{ mprotect(page, 4096, PROT_WRITE); }}
        static void first_call(int number) {{ cudaSetDevice(FINE); }}
        int main() {{
            if (!getpid()) cudaSetDevice(FINE);
            sigaddset(&only, SIGSEGV); {ENDS_OF_A_BLOCK[end]}; signal(SIGSEGV, repair);
            *(volatile char *)(page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
            return show(0), 0; }}"""
    assert survive(work, COMMON + source) == "00 "


@pytest.mark.not_emulated("qemu's sigpending leaves out SIGSEGV")
@pytest.mark.parametrize("send", ["raise(SIGSEGV)", "kill(getpid(), SIGSEGV)"])
@pytest.mark.parametrize("disposition", ["mine", "SIG_DFL", "SIG_IGN"])
def test_a_signal_that_is_sent_stays_pending(work, send, disposition):
    source = f"""static void *take(void *unused) {{
            siginfo_t info = {{0}};
            int number = sigtimedwait(&only, &info, &(struct timespec){{0}});
            dprintf(1, "%d %d %d ", number, info.si_code, info.si_pid == getpid()); }}
        int main() {{
            signal(SIGSEGV, {disposition}), block(), cudaSetDevice(FINE), {send}, cudaSetDevice(FINE);
            in_thread(take), take(0), show(0); }}"""
    assert survive(work, COMMON + source).split().count("11") == 2


@pytest.mark.parametrize(
    "handler",
    ["sigprocmask(SIG_BLOCK, &all, &old), sigprocmask(SIG_SETMASK, &old, 0)", "sigsetjmp((sigjmp_buf){0}, 1)"],
)
def test_a_block_outlasts_a_handler_that_uses_the_mask(work, handler):
    source = f"""static void on(int number) {{ sigset_t old; {handler}; }}
        int main() {{ sigset_t now; cudaSetDevice(FINE), sigfillset(&all), sigaddset(&only, SIGSEGV);
            sigprocmask(SIG_BLOCK, &only, NULL), signal(SIGUSR1, on), raise(SIGUSR1);
            sigprocmask(SIG_BLOCK, NULL, &now), printf("%lx", *(long *)&now); }}"""
    assert survive(work, COMMON + source) == "400"


def test_a_blocked_signal_that_comes_to_be_ignored_stays_pending(work):
    source = """int main() { sigset_t pending; cudaSetDevice(FINE), block(), signal(SIGBUS, SIG_IGN), raise(SIGBUS);
        sigpending(&pending), printf("%d", sigismember(&pending, SIGBUS)); }"""
    crashing.build(work, COMMON + source)
    work.run_both_ways()


def test_a_pending_signal_comes_when_it_is_unblocked(work):
    source = """int main() { signal(SIGSEGV, mine), cudaSetDevice(FINE), block(), raise(SIGSEGV), show(0);
        sigprocmask(SIG_UNBLOCK, &all, NULL), show(0); }"""
    assert survive(work, COMMON + source) == "11 handler 00 "


def test_a_trace_that_is_cut_short_does_not_kill(work):
    main = 'block(), cudaSetDevice(1), system("truncate -c -s 0 traces/*"), cudaSetDevice(2), show(0)'
    program(work, main, before=COMMON, source=QUIET)
    assert "cut short" in work.run_both_ways().stderr


def test_a_pointer_that_has_gone_stale_does_not_kill(work):
    work.library("lib/libcuda.so.1", "int cuModuleGetFunction(void **f, void *module, char *name) { return 400; }")
    source = """int main() { void *f; char *name = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        block(), cuModuleGetFunction(&f, 0, name), munmap(name, 4096), cuModuleGetFunction(&f, 0, name), show(0); }"""
    work.compile("app", COMMON + source, "lib/libcuda.so.1", "-Wl,-rpath,$ORIGIN/lib")
    work.run_both_ways()
    assert len(work.calls("cuModuleGetFunction")) == 2


def test_a_handler_that_ends_the_process_unseen_leaves_the_crash(work):
    source = """static void end(int number) { syscall(SYS_exit_group, 2); }
        int main() { signal(SIGSEGV, end), cudaSetDevice(SEGV); }"""
    crashing.build(work, COMMON + source)
    work.run_both_ways(status=2)
    assert symbols(work.json("crash")[0])[:2] == ["cudaSetDevice", "main"]
