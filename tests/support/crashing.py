"""A stand-in runtime whose cudaSetDevice dies in the way that its argument names."""

import signal

WAYS = """
enum { FINE, SEGV, BUS, FPE, ILL, ABORT, OVERFLOW, KILL, HANG, JUMP, CORRUPT_HEAP, FAIL = 100 };
int cudaSetDevice(int way);
"""

RUNTIME = """
__attribute__((noinline)) static int deeper(volatile int n) {
    volatile char pad[256];
    pad[0] = n;
    return deeper(n + 1) + pad[0];
}

int cudaSetDevice(int way) {
    static volatile int zero, one = 1;
    static void (*volatile nowhere)(void);
    switch (way) {
    case SEGV: *(volatile int *)16 = 0; break;
    case BUS: return *(volatile char *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    case FPE: one = one / zero; raise(SIGFPE); break;
    case ILL: raise(SIGILL); break;
    case ABORT: abort();
    case OVERFLOW: return deeper(0);
    case KILL: raise(SIGKILL); break;
    case HANG: for (;;) pause();
    case JUMP: nowhere(); one++; break;
    case CORRUPT_HEAP: {
        char *volatile block = malloc(50000);
        memset(block - 4096, 0x41, 50000 + 8192);
        free(block);
        break;
    }
    }
    return way >= FAIL ? way : 0;
}
"""

SIGNALS = {"SEGV": "SIGSEGV", "BUS": "SIGBUS", "FPE": "SIGFPE", "ILL": "SIGILL", "ABORT": "SIGABRT"}
LIBRARY = "lib/libcudart.so.12"


def library(work):
    work.library(LIBRARY, WAYS + RUNTIME, "-fno-builtin")


def build(work, source, *flags, **options):
    library(work)
    declarations = f'extern "C" {{{WAYS}}}' if options.get("language") == "c++" else WAYS
    return work.compile("app", declarations + source, LIBRARY, "-Wl,-rpath,$ORIGIN/lib", *flags, **options)


def status_of(name):
    return -signal.Signals[name]


def die(work, source, of="SIGSEGV", status=None, flags=(), **options):
    """Checks that the program ends as it does untraced, and returns the one report."""
    build(work, source, *flags)
    work.run_both_ways(status=status_of(of) if status is None else status, **options)
    (crash,) = work.json("crash")
    assert crash["signal"] == of
    return crash


def survive(work, source, status=0, flags=()):
    build(work, source, *flags)
    done = work.run_both_ways(status=status)
    assert work.json("crash") == []
    assert done.stderr == ""
    return done.stdout


def symbols(crash):
    return [frame["symbol"] for frame in crash["frames"]]
