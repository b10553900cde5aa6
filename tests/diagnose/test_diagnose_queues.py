"""Launches that block on a full queue, the kernel that is stuck in it, polling loops, and jobs that stand still."""

import os
import signal
import time

import pytest
from diagnosing import build, finding, silent, start, stop
from harness import READER
from synthetic import SIGNAL
from synthetic_job import CUPTI, EVENTS, MS, US, Hangs, Job

SECOND = 10**9


def training(kernel_ns):
    def body(job, _):
        for number in range(100):
            job.launch(kernel_ns, name=f"kernel{number}")

    return body


@pytest.mark.parametrize(("source", "kernel_ns"), [(CUPTI, 15 * US), (CUPTI, 200 * US), (None, 200 * US)])
def test_a_launch_that_blocks_is_waiting_everywhere(work, source, kernel_ns):
    job = Job(rank=0, source=source, depth=1024)
    job.lane.call("ncclAllReduce", 1, 1, 16, 7, 0, 1, 0, lasts=0)
    job.run(work, training(kernel_ns), 60)
    steps = work.json("steps")
    for step in steps[20:-1]:
        assert step["host_ns"] == pytest.approx(100 * 5 * US, rel=0.02)
        assert step["wait_ns"] == pytest.approx(100 * (kernel_ns - 5 * US), rel=0.02)
    (summary,) = work.json("summary")
    total = sum(step["wait_ns"] for step in steps)
    assert sum(line["wait_ns"] for line in work.json("lines")) == total
    assert summary["processes"][0]["wait_ns"] == summary["ranks"][0]["host_waiting_ns"] == total
    silent(work)


def test_a_slow_launch_on_an_idle_device_is_no_waiting(work):
    """One in ten loses its CPU, and no wait ever shows that the queue is empty."""

    def body(job, _):
        for number in range(100):
            job.launch(3 * US, lasts=900 * US if number % 10 == 9 else 18 * US, name=f"kernel{number}")

    Job(depth=1024).run(work, body)
    assert {step["wait_ns"] for step in work.json("steps")} == {0}
    assert work.json("summary")[0]["processes"][0]["wait_ns"] == work.json("lines")[0]["wait_ns"] == 0
    finding(work, "launch-bound", severity="warning")


def test_a_launch_that_loads_its_kernel_on_a_short_queue_is_no_waiting(work):
    def body(job, number):
        job.launch(50 * MS, name="long"), job.launch(MS, lasts=20 * MS * (number % 2) + 5 * US, name="lazy")
        job.wait()

    Job(depth=1024).run(work, body, 10)
    assert [step["host_ns"] > 20 * MS for step in work.json("steps")] == [False, True] * 5


def hang(work, job, body):
    job.trace.ending, job.trace.lingers = (SIGNAL, 15), 60 * SECOND
    try:
        body()
    except Hangs:
        job.lane.flush()
    job.trace.write(work.traces)
    found = finding(work, "hang")
    return found["title"], [line.split()[0] for line in found["evidence"] if " by cu" in line]


@pytest.mark.parametrize("source", [CUPTI, EVENTS, None])
def test_the_stuck_kernel_is_a_full_queue_back(work, source):
    def body():
        for number in range(9000):
            name = "spins" if number == 5507 else "late" if number == 6500 else f"layer{number % 3}"
            job.launch(None if name == "spins" else 100 * US, name=name)

    job = Job(source=source, depth=1024)
    title, listed = hang(work, job, body)
    assert "hung in cuLaunchKernel" in title and "is likely spins." in title
    assert listed[0] == "spins" and "late" not in listed


@pytest.mark.parametrize("source", [CUPTI, EVENTS])
def test_a_familiar_kernel_is_known_by_the_last_that_ended(work, source):
    def body():
        for number in range(9000):
            job.launch(None if number == 5507 else 100 * US, name=f"layer{number % 7}")

    job = Job(source=source, depth=1024)
    job.trace.note("timing", source="event" if source == EVENTS else "cupti")
    title, listed = hang(work, job, body)
    assert listed[0] == f"layer{5507 % 7}" and ("is likely" in title) == (source == EVENTS)


def test_a_wait_names_the_stream_that_stopped(work):
    def body():
        job.launch(MS, name="ended"), job.launch(None, name="spins"), job.launch(MS, name="ended")
        for _ in range(5000):
            job.launch(US, stream=16, name="beside")
        job.lane.begin("cudaDeviceSynchronize")

    job = Job()
    title, listed = hang(work, job, body)
    assert "is likely spins." in title and listed == ["spins", "ended"]


def poll(job, seconds, then_ready=False):
    for _ in range(10 * seconds):
        job.lane.call("cudaEventQuery", 16, at=job.lane.time + 100 * MS, status=600)
        job.lane.call("cudaEventQuery", 32)
    if then_ready:
        job.lane.call("cudaEventQuery", 16)


def run_polling(work, body, lingers=MS):
    job = Job(source=None)
    job.trace.ending, job.trace.lingers = (SIGNAL, 15), lingers
    job.run(work, lambda job, _: (job.launch(MS, name="spins"), body(job)), 1)


def test_a_hang_in_a_polling_loop(work):
    run_polling(work, lambda job: poll(job, 30))
    finding(work, "hang", "a loop of cudaEventQuery for 29.9 s", "300 times", "likely spins")


@pytest.mark.parametrize(
    ("body", "lingers"),
    [
        (lambda job: poll(job, 30, then_ready=True), MS),
        (lambda job: (poll(job, 30), job.launch(MS), poll(job, 1)), MS),
        (lambda job: (poll(job, 20, then_ready=True), job.launch(MS), poll(job, 30)), MS),
        (lambda job: poll(job, 30), 60 * SECOND),
    ],
    ids=["ready at last", "work between", "as long as usual", "given up"],
)
def test_polling_that_is_no_hang(work, body, lingers):
    run_polling(work, body, lingers)
    assert "hang" not in [each["id"] for each in work.json("diagnose")]


def test_a_suspended_job_does_not_hang_nor_had_it_once_it_is_killed(work):
    build(work, 'use(0); usleep(700000); launch("long"); puts("ready"); fflush(stdout); cudaDeviceSynchronize()')
    run = start(work, READER, "run", "-q", "./app", env={"GPUSIM_KERNELS": "*long*:100s"}, traced=False)
    try:
        pid = work.json("summary")[0]["processes"][0]["pid"]
        time.sleep(0.2)
        os.kill(pid, signal.SIGSTOP)
        time.sleep(3.6)
        silent(work, "hang")
        assert "1 process is suspended" in work.gputrace("diagnose").stdout
        assert "is suspended" in work.gputrace("summary").stdout
        screen = work.gputrace("watch", "--once", "--stuck-after", "1s").stdout
        assert "SUSPENDED" in screen and "STUCK" not in screen
        os.kill(pid, signal.SIGKILL)
        run.wait(30)
    finally:
        stop(run, 0)
    finding(work, "killed")
