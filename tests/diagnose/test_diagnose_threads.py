"""Another thread changed or destroyed what a failed call used."""

import signal

import pytest
from diagnosing import finding, simulate

BEFORE = """static void *work(void *unused) { WORK; return 0; }
static pthread_t thread;
static void start(void) { pthread_create(&thread, 0, work, 0); }
static void elsewhere(void) { start(), pthread_join(thread, 0); }
"""
START = "cudnnCreate(&handle); describe(8, 4); for (int i = 0; i < 5; i++) convolve(0);"
CHANGE = "cudnnSetTensor4dDescriptor(x, 0, 0, 8, 5, 32, 32)"
REFUSED = "cudnnConvolutionForward:6:2000"


def run(work, other, main="elsewhere(); return !!convolve(0)", start=START, status=1, inject=REFUSED, **settings):
    simulate(work, start + main, status, BEFORE.replace("WORK", other), inject=inject, **settings)


@pytest.mark.parametrize("full_calls", [250000, 0])
@pytest.mark.parametrize(
    ("other", "cause", "fix"),
    [
        (f"{CHANGE}; {CHANGE}", "xDesc was changed by cudnnSetTensor4dDescriptor", "lock"),
        ("cudnnDestroyFilterDescriptor(w)", "wDesc was destroyed by cudnnDestroyFilterDescriptor", "join"),
    ],
    ids=["changed", "destroyed"],
)
def test_before_the_call(work, other, cause, fix, full_calls):
    run(work, other, env={"GPUTRACE_FULL_CALLS": full_calls})
    found = finding(work, "invalid-handle")
    assert cause in found["title"] and "in another thread" in found["title"] and fix in found["fix"]


def test_the_stream_of_a_shared_handle(work):
    run(
        work,
        "cudnnSetStream(handle, cudaStreamPerThread)",
        "cudnnSetStream(handle, 0); elsewhere(); return !!convolve(0)",
    )
    finding(work, "invalid-handle", "its handle was changed by cudnnSetStream")


def test_during_a_call_that_then_crashes(work):
    other = "sem_wait(&inside); cudnnDestroy(handle); pthread_kill(caller, SIGUSR1)"
    before = f"""#include <semaphore.h>
        static sem_t inside; static pthread_t caller;
        static void tell(int signal) {{ sem_post(&inside); }}
        static void crash(int signal) {{ *(volatile int *)0 = 0; }}
        {BEFORE.replace("WORK", other)}"""
    main = f"""{START} caller = pthread_self(); signal(SIGUSR1, crash); signal(SIGALRM, tell); start(); alarm(1);
        convolve(0)"""
    simulate(work, main, -signal.SIGSEGV, before, inject="cudnnConvolutionForward:6:hang")
    finding(
        work,
        "invalid-handle",
        "crashed, and its handle was destroyed by cudnnDestroy",
        "during the call",
        along=["crash"],
    )


@pytest.mark.parametrize("full_calls", [250000, 0])
@pytest.mark.parametrize(
    ("other", "start", "main"),
    [
        ("describe(8, 4)", "cudnnCreate(&handle); elsewhere(); for (int i = 0; i < 5; i++) convolve(0);", ""),
        (CHANGE, START, "elsewhere(); describe(8, 4);"),
        ("cudnnTensorDescriptor_t x; cudnnCreateTensorDescriptor(&x);" + CHANGE, START, "elsewhere();"),
    ],
    ids=["handed over", "set again", "its own"],
)
def test_near_misses(work, other, start, main, full_calls):
    run(work, other, main + "return !!convolve(0)", start, env={"GPUTRACE_FULL_CALLS": full_calls})
    assert "thread" not in str(finding(work, "call-failed"))


def test_a_thread_that_destroys_its_own(work):
    run(work, "", "cudnnDestroyFilterDescriptor(w); return !!convolve(0)")
    assert "another thread" not in str(finding(work, "invalid-handle"))
