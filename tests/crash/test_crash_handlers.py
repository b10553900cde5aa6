"""The program's own signal handlers run as they do untraced, and only a fault that it does not survive is a crash."""

import crashing
import pytest
from crashing import die, survive, symbols

ALIASES = {
    "sigaction": "sigaction(SIGSEGV, &(struct sigaction){.sa_handler = mine}, NULL)",
    "__sigaction": "__sigaction(SIGSEGV, &(struct sigaction){.sa_handler = mine}, NULL)",
    **{
        name: f"{name}(SIGSEGV, mine)"
        for name in ("signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal", "sigset")
    },
}
SHOW = """
static void show(void) {
    struct sigaction action;
    sigset_t blocked;
    sigaction(SIGSEGV, NULL, &action);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    dprintf(1, "default %d flags %x blocked %d %d\\n", action.sa_handler == SIG_DFL, action.sa_flags,
            sigismember(&blocked, SIGSEGV), sigismember(&blocked, SIGUSR1));
}
"""
OWN_STACK = """
static char own[1 << 16];
static void use_own_stack(void) { sigaltstack(&(stack_t){.ss_sp = own, .ss_size = sizeof own}, NULL); }
"""
KEEPS_FLAGS = "the shim keeps the flags of a one-shot handler that has run, as Linux does, and gVisor clears them"


def install(flags="0", number="SIGSEGV"):
    return f"sigaction({number}, &(struct sigaction){{.sa_handler = (void *)mine, .sa_flags = {flags}}}, NULL);"


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.not_emulated("qemu's sigpending leaves out SIGSEGV")
@pytest.mark.not_in_gvisor(KEEPS_FLAGS, case="sysv_signal")
def test_handler_that_reports_and_raises_again(work, alias, when):
    steps = [ALIASES[alias], f'library = dlopen("./{crashing.LIBRARY}", RTLD_NOW)']
    crashing.library(work)
    work.compile("app", SHOW + f"""
        static void mine(int number) {{ show(); signal(number, SIG_DFL); raise(number); }}
        int main() {{
            void *library;
            show();
            {"; show(); ".join(steps if when == "before" else steps[::-1])};
            show();
            ((int (*)(int))dlsym(library, "cudaSetDevice"))(1);
        }}""")  # fmt: skip
    assert len(work.run_both_ways(status=-11).stdout.splitlines()) == 4
    (crash,) = work.json("crash")
    assert (crash["address"], symbols(crash)[:2]) == ("0x10", ["cudaSetDevice", "main"])


ENDINGS = {
    "reset and return": ("signal(number, SIG_DFL);", "0", -11),
    "one-shot": ("", "SA_RESETHAND", -11),
    "raise at once": ("signal(number, SIG_DFL); raise(number);", "SA_NODEFER", -11),
    "kill": ("signal(number, SIG_DFL); kill(getpid(), number);", "0", -11),
    "abort": ("abort();", "0", -6),
    "_exit": ("_exit(3);", "0", 3),
    "exit": ("exit(4);", "SA_ONSTACK", 4),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.not_emulated("qemu's sigpending leaves out SIGSEGV", case="[kill")
@pytest.mark.not_in_gvisor(KEEPS_FLAGS, case="one-shot")
def test_the_first_fault_is_reported_however_the_handler_ends_the_process(work, ending):
    body, flags, status = ENDINGS[ending]
    source = f"static void mine(int number) {{ show(); {body} }} int main() {{ {install(flags)} cudaSetDevice(SEGV); }}"
    crash = die(work, SHOW + source, status=status)
    assert (crash["address"], symbols(crash)[:2]) == ("0x10", ["cudaSetDevice", "main"])


def test_handler_that_chains_to_the_one_before(work):
    crash = die(work, """
        static struct sigaction before;
        static void first(int number) { write(1, "first", 5); signal(number, SIG_DFL); }
        static void second(int number, siginfo_t *info, void *context) {
            dprintf(1, "%p %d", info->si_addr, info->si_code);
            before.sa_handler(number);
        }
        int main() {
            signal(SIGSEGV, first);
            sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = second, .sa_flags = SA_SIGINFO}, &before);
            cudaSetDevice(SEGV);
        }""")  # fmt: skip
    assert crash["call"]["function"] == "cudaSetDevice"


@pytest.mark.parametrize("disposition", ["mine", "SIG_IGN"])
def test_abort_kills_whatever_the_disposition(work, disposition):
    source = f"static void mine(int n) {{}} int main() {{ signal(SIGABRT, {disposition}); cudaSetDevice(ABORT); }}"
    if disposition == "mine":
        assert "main" in symbols(die(work, source, "SIGABRT"))
    else:
        crashing.build(work, source)
        work.run_both_ways(status=-6)
        assert work.json("crash")[0]["call"]["function"] == "cudaSetDevice"


@pytest.mark.parametrize("way", ["SEGV", "OVERFLOW"])
@pytest.mark.parametrize("flags", ["0", "SA_ONSTACK"])
@pytest.mark.parametrize("has_stack", [0, 1])
def test_a_handler_runs_on_the_stack_that_it_asked_for(work, has_stack, flags, way):
    source = f"""
        static char *top;
        static void mine(int number) {{
            stack_t stack;
            sigaltstack(NULL, &stack);
            char *here = (char *)&stack;
            dprintf(1, "own %d usual %d flags %d", (size_t)(here - own) < sizeof own,
                    {flags} || (size_t)(top - here) < 1 << 20, stack.ss_flags);
            _exit(5);
        }}
        int main() {{
            top = __builtin_frame_address(0);
            cudaSetDevice(FINE);
            if ({has_stack}) use_own_stack();
            {install(flags)}
            cudaSetDevice({way});
        }}"""
    runs = way == "SEGV" or (has_stack and flags != "0")
    crash = die(work, OWN_STACK + source, status=5 if runs else -11)
    assert crash["stack_overflow"] == (way == "OVERFLOW")


def test_the_program_does_not_see_the_alternate_stack(work):
    output = survive(work, OWN_STACK + """
        static void *look(void *unused) {
            stack_t stack;
            sigaltstack(NULL, &stack), printf("%d ", stack.ss_flags == SS_DISABLE);
            use_own_stack();
            sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &stack), printf("%d ", stack.ss_sp == own);
            sigaltstack(NULL, &stack), printf("%d ", stack.ss_flags == SS_DISABLE);
        }
        int main() { pthread_t t; cudaSetDevice(FINE); look(0); pthread_create(&t, 0, look, 0); pthread_join(t, 0); }
        """)  # fmt: skip
    assert output == "1 " * 6


@pytest.mark.parametrize("flags", ["0", "SA_ONSTACK", "SA_NODEFER"])
def test_repaired_faults_keep_registers_and_errno(work, flags):
    output = survive(work, f"""
        static volatile char *page;
        static void mine(int number) {{ mprotect((void *)page, 4096, PROT_WRITE); }}
        static void *touch(void *unused) {{
            double sum = 0;
            volatile int *error = &errno;
            *error = 55;
            for (int i = 0; i < 3000; i++) {{
                sum += i * 0.5, *page = 1, sum += 0.25;
                mprotect((void *)page, 4096, PROT_NONE);
            }}
            printf("%.2f %d ", sum, *error);
        }}
        int main() {{
            pthread_t thread;
            page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            {install(flags)}
            touch(NULL), pthread_create(&thread, NULL, touch, NULL), pthread_join(thread, NULL);
            return cudaSetDevice(FINE);
        }}""")  # fmt: skip
    assert output == "2250000.00 55 " * 2


JUMPER = """#include <setjmp.h>
static sigjmp_buf back;
static void mine(int number) { siglongjmp(back, 1); }
__attribute__((noinline)) static void from_deep_down(void (*end)(int), int status) {
    char *volatile untouched = __builtin_alloca(100000);
    end(status);
    untouched = NULL;
}
"""


@pytest.mark.parametrize("end", ["exit", "_exit"])
@pytest.mark.parametrize(("number", "way"), [("SIGSEGV", "SEGV"), ("SIGABRT", "ABORT")])
def test_a_handler_that_jumps_out_has_recovered(work, number, way, end):
    source = f"""int main() {{
        {install(number=number)}
        for (volatile int i = 0; i < 100; i++) if (!sigsetjmp(back, 1)) cudaSetDevice({way});
        from_deep_down({end}, 7);
    }}"""
    survive(work, JUMPER + source, status=7, flags=["-Wl,-z,now"])


def test_a_later_crash_is_not_blamed_on_a_fault_that_was_survived(work):
    source = f"""int main() {{
        {install()}
        if (!sigsetjmp(back, 1)) *(volatile int *)16 = 0;
        from_deep_down((void *)cudaSetDevice, ABORT);
    }}"""
    crash = die(work, JUMPER + source, "SIGABRT", flags=["-Wl,-z,now"])
    assert crash["call"]["args"]["device"] == 5


def test_a_later_crash_is_not_blamed_on_a_call_that_was_jumped_out_of(work):
    source = f"""int main() {{
        {install(number="SIGABRT")}
        if (!sigsetjmp(back, 1)) cudaSetDevice(ABORT);
        *(volatile int *)16 = 0;
    }}"""
    crash = die(work, JUMPER + source)
    assert (crash["call"], work.json("calls")[0]["outcome"]) == (None, "unwound")


def test_an_exception_thrown_by_a_handler_is_caught(work):
    source = """
        static void mine(int) { throw 1; }
        __attribute__((noinline)) static void fault() { *(volatile int *)16 = 0; }
        int main() {
            cudaSetDevice(FINE);
            signal(SIGSEGV, mine);
            try { fault(); } catch (int) { puts("caught"); }
        }"""
    crashing.build(work, source, "-fnon-call-exceptions", language="c++")
    assert work.run_both_ways().stdout == "caught\n"
    assert work.json("crash") == []


def test_signals_that_are_raised_and_handled_or_ignored_are_no_crash(work):
    source = """
        static void mine(int number) { printf("%d ", number); }
        int main() {
            cudaSetDevice(FINE);
            signal(SIGABRT, mine), raise(SIGABRT);
            signal(SIGBUS, SIG_IGN), raise(SIGBUS);
            sigignore(SIGFPE), raise(SIGFPE);
        }"""
    assert survive(work, source) == "6 "


def test_a_child_of_vfork_resets_only_its_own_handlers(work):
    crash = die(work, f"""
        static void mine(int number) {{ write(1, "mine", 4); _exit(3); }}
        int main() {{
            cudaSetDevice(FINE);
            {install()}
            if (!vfork()) {{
                for (int number = 1; number < 32; number++) signal(number, SIG_DFL);
                execl("/bin/true", "true", NULL);
            }}
            wait(NULL);
            cudaSetDevice(SEGV);
        }}""", status=3)  # fmt: skip
    assert "main" in symbols(crash)


def test_a_crash_in_a_child_of_vfork_is_not_the_parents(work):
    source = """int main() {
        int status;
        cudaSetDevice(FINE);
        if (!vfork()) *(volatile int *)16 = 0;
        wait(&status);
        printf("%d", WTERMSIG(status));
        return cudaSetDevice(FINE);
    }"""
    assert survive(work, source) == "11"


@pytest.mark.not_emulated("qemu keeps its own handler for fatal signals")
def test_an_ignored_signal_stays_ignored_across_exec(work):
    source = """int main(int count) {
        if (count > 1) return printf("%d", signal(SIGBUS, SIG_DFL) == SIG_IGN) < 0;
        cudaSetDevice(FINE);
        signal(SIGBUS, SIG_IGN);
        execl("./app", "app", "again", NULL);
    }"""
    assert survive(work, source) == "1"


@pytest.mark.parametrize("flags", ["0", "SA_RESTART"])
@pytest.mark.not_emulated("qemu does not restart a call after a fatal signal", case="SA_RESTART")
def test_a_handled_signal_interrupts_or_restarts_a_system_call_as_asked(work, flags):
    output = survive(work, f"""
        static void mine(int number) {{}}
        int main() {{
            int ends[2];
            char byte;
            cudaSetDevice(FINE), pipe(ends);
            {install(flags, "SIGBUS")}
            if (!fork()) usleep(200000), kill(getppid(), SIGBUS), usleep(200000), write(ends[1], "x", 1), _exit(0);
            printf("%zd", read(ends[0], &byte, 1));
        }}""")  # fmt: skip
    assert output == ("-1" if flags == "0" else "1")


def test_a_runtime_that_adopts_the_alternate_stack_runs_on_it(work):
    die(work, f"""#include <sys/syscall.h>
        static stack_t stack;
        static void mine(int number) {{ _exit((size_t)((char *)&number - (char *)stack.ss_sp) < stack.ss_size); }}
        int main() {{
            cudaSetDevice(FINE), syscall(SYS_sigaltstack, NULL, &stack);
            if (stack.ss_flags) stack = (stack_t){{malloc(65536), 0, 65536}}, syscall(SYS_sigaltstack, &stack, NULL);
            {install("SA_ONSTACK")}
            cudaSetDevice(SEGV);
        }}""", status=1)  # fmt: skip
