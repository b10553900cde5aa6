"""Each signal reaches the job of `gputrace run` once, however it was sent."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import READER

# Prints each signal with its value, and ends at the end of its input.
LISTENER = """static void on(int n, siginfo_t *info, void *context) {
    dprintf(1, "%d %d\\n", n, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0);
}
int main(int count, char **words) {
    if (count > 1) setpgid(0, 0);
    for (int n = 1; n <= SIGRTMAX; n++)
        sigaction(n, &(struct sigaction){.sa_sigaction = on, .sa_flags = SA_SIGINFO | SA_RESTART}, 0);
    dprintf(1, "%d\\n", getpid());
    getchar();
    return 0;
}"""
NUMBERS = [signal.SIGTERM, signal.SIGINT, signal.SIGXCPU, signal.SIGCHLD, signal.SIGCONT, signal.SIGRTMIN + 3]


@contextlib.contextmanager
def listening(work, *arguments, source=LISTENER):
    work.compile("app", source)
    command = [READER, "run", "-q", "./app", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, cwd=work.path, env=work.environment(), start_new_session=True, **pipes) as run:
        run.job = int(run.stdout.readline())
        try:
            yield run
        finally:
            run.kill()


def heard(run, expected=1):
    """What the job was expected to print, and whatever follows soon."""
    lines = []
    while select.select([run.stdout], [], [], 20 if len(lines) < expected else 0.2)[0]:
        lines.append(tuple(map(int, run.stdout.readline().split())))
        assert lines[-1], "the job ended"
    return lines


def children(pid):
    return [int(word) for word in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]
    except OSError:
        return "Z"


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("arguments", [(), ("in a group of its own",)])
def test_a_signal_comes_once(work, arguments):
    with listening(work, *arguments) as run:
        for number in NUMBERS:
            for send in (os.killpg, os.kill):
                send(run.pid, number)
                assert heard(run) == [(number, 0)], send


def test_real_time_signals_are_counted_and_keep_their_value(work):
    number = signal.SIGRTMIN + 1
    work.compile("send", f"int main(int n, char **v) {{ return sigqueue(atoi(v[1]), {number}, (union sigval){{7}}); }}")
    with listening(work) as run:
        for _ in range(10):
            os.killpg(run.pid, number)
            os.kill(run.pid, number)
        assert heard(run, 20) == [(number, 0)] * 20
        work.run("./send", str(run.pid), traced=False)
        assert heard(run) == [(number, 7)]


def test_a_scheduler_that_signals_every_process(work):
    with listening(work) as run:
        for pid in [*children(run.pid), run.pid]:
            os.kill(pid, signal.SIGTERM)
        assert heard(run) == [(signal.SIGTERM, 0)]


@pytest.mark.parametrize("pattern", [["gputrace"], ["-f", "gputrace run"]])
def test_a_signal_by_name_is_passed_on(work, pattern):
    with listening(work) as run:
        subprocess.run(["pkill", "-g", str(run.pid), *pattern], check=True)
        assert heard(run) == [(signal.SIGTERM, 0)]


@pytest.mark.parametrize("change", ["", "prctl(PR_SET_PDEATHSIG, 0);"], ids=["plain", "as-after-setuid"])
def test_killing_run_leaves_nothing_behind(work, change):
    source = f'#include <sys/prctl.h>\nint main() {{ {change} dprintf(1, "%d\\n", getpid()); sleep(60); }}'
    with listening(work, source=source) as run:
        started = children(run.pid)
        run.kill()
        wait_for(lambda: all(state(pid) == "Z" for pid in started))


def test_a_job_that_is_stopped_alone_can_be_continued_alone(work):
    with listening(work) as run:
        os.kill(run.job, signal.SIGSTOP)
        wait_for(lambda: state(run.job) == "T")
        time.sleep(0.1)
        os.kill(run.job, signal.SIGCONT)
        run.stdin.close()
        assert run.wait(timeout=20) == 0


def test_job_control_in_a_terminal(work):
    work.compile("app", 'int main() { char line[99]; puts("ready"); while (gets(line)) printf("<%s>\\n", line); }')
    shell, terminal = pty.fork()
    if shell == 0:
        os.chdir(work.path)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Tests that run in the background ignore it.
        os.execvpe("bash", ["bash", "--norc", "-i"], work.environment(env={"HISTFILE": "/dev/null", "LC_ALL": "C"}))

    def type_and_await(keys, answer):
        os.write(terminal, keys.encode())
        shown = b""
        while answer.encode() not in shown:
            assert select.select([terminal], [], [], 20)[0], shown
            shown += os.read(terminal, 4096)

    try:
        type_and_await(f"{READER} run -q ./app\n", "ready")
        for word in ("one", "two"):
            type_and_await("\x1a", "Stopped")
            type_and_await("bg; wait; echo $((6 * 7))!\n", "42!")  # It stops again, at reading the terminal.
            type_and_await("fg\n", "./app")
            type_and_await(f"{word}\n", f"<{word}>")
        (run,) = children(shell)
        os.write(terminal, b"\x03")
        wait_for(lambda: state(run) == "Z")
        type_and_await("echo status $?\n", "status 130")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)
