"""`watch`, `pause`, `resume` and `clean`, on programs that are running."""

import os
import re
import subprocess

import jobs
import pytest
from harness import READER
from synthetic import Trace

ON_REQUEST = 'void *memory; cudaMalloc(&memory, 3 << 20); do launch(0), puts("done"); while (getchar() != EOF);'


@pytest.fixture
def tmux(work):
    """A terminal of 80 by 24 with a shell, on a server of its own."""

    def tell(*words):
        command = ["tmux", "-u", "-S", "socket", "-f", "/dev/null", *words]
        environment = work.environment(env={"PS1": "ready> "})
        return subprocess.run(
            command, cwd=work.path, env=environment, text=True, capture_output=True, check=True
        ).stdout

    tell("new-session", "-d", "-x", "80", "-y", "24", "bash --norc")
    yield tell
    tell("kill-server")


def shown(tmux, pattern, *options):
    return jobs.eventually(lambda: re.search(pattern, tmux("capture-pane", "-p", *options)))


def step(job):
    job.stdin.write("\n")
    assert job.stdout.readline() == "done\n"


def test_watch_shows_a_hang_in_a_terminal(work, tmux):
    jobs.build(work, 'void *p; cudaMalloc(&p, 3 << 20); launch(0); puts("up"); cudaDeviceSynchronize();')
    watch = f"{READER} watch --interval 100ms --stuck-after 500ms; echo status $?"
    modes = ("display-message", "-p", "#{alternate_on} #{cursor_flag}")
    with jobs.running(work, env={"GPUSIM_INJECT": "cuCtxSynchronize:1:hang", "GPUTRACE_TIMING": "off"}) as job:
        job.stdout.readline()
        tmux("send-keys", watch, "Enter")
        age = shown(tmux, rf"STUCK: thread {job.pid} has been in cudaDeviceSynchronize for ([\d.]+ m?s)")[1]
        shown(tmux, rf"STUCK +(?!{age})[\d.]+ m?s +cudaDeviceSynchronize > cuCtxSynchronize")
        shown(tmux, r"\x1b\[31mSTUCK:", "-e")
        shown(tmux, rf"{job.pid} .* 3.00 MiB +running")
        assert tmux(*modes) == "1 0\n"
        tmux("send-keys", "q")
        shown(tmux, "status 0")
        assert tmux(*modes) == "0 1\n"

        tmux("send-keys", f"clear; {watch}", "Enter")
        shown(tmux, "q quits")
        tmux("send-keys", "C-c")
        jobs.eventually(lambda: tmux(*modes) == "0 1\n")

        tmux("send-keys", f"clear; {watch}", "Enter")
        shown(tmux, "q quits")
        job.kill()
        shown(tmux, r"(?s)No process is running.*unknown way.*status 0")


def test_watch_measures_rates(work):
    jobs.build(work, 'for (int i = 0; i < 100; i++) launch(0); puts("up"); getchar();')
    with jobs.running(work) as job:
        job.stdout.readline()
        (view,) = work.json("watch")
        assert view["launches_per_second"] >= 100 / ((view["end_ns"] - view["start_ns"]) / 1e9)
        assert view["calls_per_second"] / view["launches_per_second"] == pytest.approx(view["calls"] / 100)
        assert view["calls"] == work.json("summary")[0]["calls"]
        assert [(thread["function"], thread["in_flight"]) for thread in view["threads"]] == [
            ("cudaLaunchKernel", False)
        ]
        assert "IDLE: no GPU call for" in work.gputrace("watch", "--stuck-after", "1us").stdout
        for command in ("export -o a.pftrace", "export -o a.db", "report"):
            work.gputrace(*command.split())


def test_pause_and_resume(work):
    jobs.build(work, ON_REQUEST)
    with jobs.running(work) as job:
        job.stdout.readline()
        assert "paused in 1 process" in work.gputrace("pause").stdout
        step(job), step(job)
        assert "Recording is paused" in work.gputrace("watch").stdout
        work.gputrace("resume")
        step(job)
        assert len(work.calls("cudaLaunchKernel")) == 2
    assert "this run has ended" in work.gputrace("pause", status=(2,)).stderr


def test_clean_removes_only_our_traces_of_old_finished_runs(work):
    def finished(number):
        return Trace(pid=number, run=number, realtime=4 * 10**18 + number).write(work.traces)

    jobs.build(work, ON_REQUEST)
    with jobs.running(work) as job:
        job.stdout.readline()
        runs = [finished(number) for number in range(1, 8)]
        elsewhere = bytearray(runs[0].read_bytes())
        elsewhere[136:140] = bytes(4)  # no ending, on another machine
        runs[0].write_bytes(elsewhere)
        runs[1].symlink_to(runs[1].rename(work.path / "linked.gtrace"))
        (work.traces / "notes.gtrace").write_text("not a trace")
        (work.traces / "copy.bak").write_bytes(runs[2].read_bytes())
        if os.geteuid() == 0:
            os.chown(finished(0), 12345, 12345)
        before = set(work.traces.iterdir())
        assert work.gputrace("clean", "--dry-run").stdout.splitlines()[:2] == [str(runs[3]), str(runs[2])]
        assert set(work.traces.iterdir()) == before
        assert "Kept 2 runs that may still be going on" in work.gputrace("clean").stdout
        assert before - set(work.traces.iterdir()) == {runs[2], runs[3]}
        work.gputrace("clean", "--keep", 0)
        assert before - set(work.traces.iterdir()) == set(runs[2:])
    assert "Removed 1 trace " in work.gputrace("clean", "--keep", 0).stdout
