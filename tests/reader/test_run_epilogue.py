"""After the job, `gputrace run` neither lingers nor changes the job's status."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import subprocess
import time

import pytest
from harness import READER
from stand_ins import QUIET, program

# Makes reading endless: it holds up whoever lists the folder of traces for the second time, as `--rank` does.
BRAKE = """#include <dirent.h>
int scandir(const char *folder, struct dirent ***entries, int (*wanted)(const struct dirent *),
            int (*order)(const struct dirent **, const struct dirent **)) {
    static int calls;
    if (++calls == 2) {
        dprintf(1, "%d\\n", getpid());
        char go;
        read(0, &go, 1);
    }
    return ((__typeof__(scandir) *)dlsym(RTLD_NEXT, "scandir"))(folder, entries, wanted, order);
}"""


@contextlib.contextmanager
def held_up(work, ending="exit(7)", stderr=subprocess.PIPE):
    """Gives `run`, whose job has ended, with the pid of what reads the trace. Closing its input lets that go on."""
    program(work, f"cudaSetDevice(0); {ending}", source=QUIET)
    variables = {"RANK": 0, "ASAN_OPTIONS": "verify_asan_link_order=0:handle_segv=0"}
    env = work.environment(preload=[work.library("brake.so", BRAKE)], env=variables)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen([READER, "run", "--rank=0", "./app"], cwd=work.path, env=env, text=True, **pipes) as run:
        try:
            yield run, int(run.stdout.readline())
        finally:
            run.kill()


@contextlib.contextmanager
def terminal():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(open(end, "r+b", buffering=0)) for end in pty.openpty()]


def shows(screen, words):
    """A terminal hands on what was written in pieces, and a little later."""
    shown = b""
    while words not in shown and select.select([screen], [], [], 10)[0]:
        shown += screen.read(4096)
    return words in shown


def test_a_slow_trace_is_left_for_later_but_has_its_ending(work):
    with held_up(work, "raise(SIGKILL)") as (run, reader):
        assert run.wait(timeout=60) == -signal.SIGKILL
        told = run.stderr.read()
    assert "more than 2 s" in told and f"gputrace diagnose --rank 0 {work.traces}\n" in told
    assert not os.path.exists(f"/proc/{reader}")
    assert work.json("summary")[0]["processes"][0]["signal"] == "SIGKILL"


def test_a_person_at_a_terminal_gets_the_summary_however_long_it_takes(work):
    with terminal() as (screen, line), held_up(work, stderr=line) as (run, _):
        run.send_signal(signal.SIGWINCH)
        time.sleep(2.5)
        run.stdin.close()
        assert run.wait(timeout=60) == 7
        assert shows(screen, b"exited with status 7")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGSEGV])
def test_a_signal_ends_the_reading_and_keeps_the_status(work, number):
    with terminal() as (screen, line), held_up(work, stderr=line) as (run, _):
        run.send_signal(number)
        assert run.wait(timeout=60) == 7
        assert shows(screen, b"gputrace summary")


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_crash_of_the_reader_keeps_the_status(work, number):
    with terminal() as (screen, line), held_up(work, "exit(0)", stderr=line) as (run, reader):
        os.kill(reader, number)
        assert run.wait(timeout=60) == 0
        assert shows(screen, b"cut short")


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "full"])
def test_a_log_that_nobody_reads_keeps_the_status(work, is_closed):
    outlet, inlet = os.pipe()
    with open(outlet, "rb") as log, open(inlet, "wb") as stderr:
        os.write(inlet, bytes(fcntl.fcntl(inlet, fcntl.F_GETPIPE_SZ)))
        if is_closed:
            log.close()
        with held_up(work, stderr=stderr) as (run, _):
            run.stdin.close()
            assert run.wait(timeout=60) == 7
