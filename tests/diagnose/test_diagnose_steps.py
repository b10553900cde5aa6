"""Findings that compare steps. The traces are written by hand, so that a busy machine cannot disturb their times."""

import re

import pytest
from diagnosing import finding, silent
from synthetic import ACTIVITY, DEVICE, Trace, payload

US, MS, MIB = 10**3, 10**6, 1 << 20
KERNEL, COPY, CUPTI = 0, 1, 1
TO_DEVICE, TO_HOST = 1, 2


class Job:
    """One thread and one stream."""

    def __init__(self, rank=None):
        self.trace = Trace(pid=100 + (rank or 0), env={} if rank is None else {"RANK": rank})
        self.trace.note("device", index=0, name="Card", major=8, minor=0, memory=16 << 30)
        self.lane, self.free_at, self.address = self.trace.lane(), 0, 1 << 40
        self.lane.event(DEVICE, payload(1))

    def submit(self, ns, function, *arguments, kind=KERNEL, lasts=5 * US):
        self.lane.call(function, *arguments, lasts=lasts)
        start = max(self.free_at, self.lane.time)
        self.free_at = start + ns
        fields = CUPTI, kind, 1, self.lane.serial, 1, 0, self.trace.start + start, ns, *[0] * 8
        self.lane.event(ACTIVITY, payload(*fields))

    def launch(self, ns, lasts=5 * US):
        self.submit(ns, "cuLaunchKernel", *[1] * 7, 0, 0, 0, 0, lasts=lasts)

    def copy(self, size, direction=TO_DEVICE, lasts=5 * US):
        host, device = 4096, 1 << 40
        ends = (device, host) if direction == TO_DEVICE else (host, device)
        self.submit(size // 12, "cudaMemcpyAsync", *ends, size, direction, 0, kind=COPY, lasts=lasts)

    def wait(self, at_least=0):
        self.lane.call("cudaDeviceSynchronize", lasts=max(self.free_at - self.lane.time, at_least, US))

    def pause(self, ns):
        self.lane.call("cudaSetDevice", 0, at=self.lane.time + ns)

    def allocate(self, size):
        self.lane.call("cudaMalloc", 8, size, outputs=[self.address.to_bytes(8, "little")])
        self.address += size

    def card(self, **fields):
        self.trace.note("card", at=self.lane.time, device=0, max_clock_mhz=1410, **fields)

    def step(self, device_ns, host_ns=0, size=4096):
        self.copy(size)
        self.launch(device_ns)
        self.wait()
        self.pause(host_ns)

    def run(self, work, body, steps=100):
        for number in range(steps):
            body(self, number)
            self.lane.flush()
        self.trace.write(work.traces)


def warning(work, kind, *words, along=()):
    found = finding(work, kind, *words, severity="warning", along=along)
    assert work.json("diagnose")[0] == found
    return found


def test_input_that_comes_late(work):
    Job().run(work, lambda job, _: (job.copy(4096), job.launch(10 * MS), job.pause(40 * MS)))
    assert warning(work, "input-starved", "75%")["saving_ns"] == pytest.approx(3e9, rel=0.02)


@pytest.mark.parametrize(
    "body",
    [
        lambda job, _: (job.copy(4096), job.launch(50 * MS), job.pause(40 * MS)),
        lambda job, _: job.step(50 * MS, 2 * MS),
        lambda job, number: job.step(50 * MS, 900 * MS * (number % 10 == 9)),
        lambda job, number: job.step(MS * (10 + number * 37 % 40)),
        lambda job, number: job.step(20 * MS + number * MS // 4),
        lambda job, number: job.step(MS * (60 if 40 < number < 70 else 20)),
        lambda job, number: job.step(MS * (90 if number < 30 else 20)),
        lambda job, number: job.step(MS * (23 if number >= 50 else 20)),
    ],
    ids=["overlapped", "brief", "checkpoints", "varying", "decoding", "recovered", "warm-up", "a little slower"],
)
def test_healthy_steps(work, body):
    Job().run(work, body)
    silent(work)


@pytest.mark.parametrize("kernel_ns", [3 * US, 90 * US])
def test_kernels_that_are_quicker_than_their_launch(work, kernel_ns):
    def body(job, _):
        for _ in range(100):
            job.launch(kernel_ns, lasts=100 * US)
        job.submit(US, "cudaGraphLaunch", 1, 0)

    Job().run(work, body)
    if kernel_ns < 50 * US:
        warning(work, "launch-bound", "100 kernels", "CUDA graph")
    else:
        silent(work)


@pytest.mark.parametrize("kernel_ns", [900 * US, 30 * MS])
def test_a_read_counts_by_the_idle_time_after_it(work, kernel_ns):
    Job().run(work, lambda job, _: (job.launch(kernel_ns), job.copy(4, TO_HOST), job.wait(), job.pause(800 * US)), 300)
    if kernel_ns < MS:
        assert warning(work, "sync-heavy", "300 times to read")["saving_ns"] == pytest.approx(240 * MS, rel=0.05)
    else:
        silent(work)


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_tensor_that_is_read_one_element_at_a_time(work, is_pinned):
    def body(job, number):
        if is_pinned and not number:
            job.lane.call("cudaHostAlloc", 8, 4096, 0, outputs=[(4096).to_bytes(8, "little")])
        job.launch(10 * US)
        for _ in range(400):
            job.copy(4, TO_HOST, lasts=20 * US)
            job.wait(at_least=20 * US)

    Job().run(work, body, 25)
    warning(work, "sync-heavy", "10,000 times to read")


def test_a_wait_is_not_blamed_for_input_that_takes_longer_than_the_step(work):
    Job().run(work, lambda job, _: job.step(20 * MS, 50 * MS))
    warning(work, "input-starved")


@pytest.mark.parametrize("steps_with_a_copy", [100, 1])
def test_pageable_copies_in_each_step_but_not_of_the_weights(work, steps_with_a_copy):
    def body(job, number):
        for _ in range(100 // steps_with_a_copy * (number < steps_with_a_copy)):
            job.copy(120 * MIB, lasts=10 * MS)
        job.launch(10 * MS)
        job.wait()

    Job().run(work, body)
    if steps_with_a_copy > 1:
        assert "DataLoader" not in str(warning(work, "pageable-copies", "120 MiB", "cudaMallocHost"))
    else:
        silent(work)


@pytest.mark.parametrize(
    ("slower", "words", "along"),
    [
        ({"device_ns": 50 * MS}, "the same kernels take longer", []),
        ({"host_ns": 30 * MS}, "the host spends 30.0 ms more", ["input-starved"]),
        ({"size": 360 * 10**6}, "copies take 30.0 ms more", ["pageable-copies"]),
    ],
)
def test_a_slowdown_says_what_differs(work, slower, words, along):
    Job().run(work, lambda job, number: job.step(**{"device_ns": 20 * MS} | (slower if number >= 40 else {})))
    found = warning(work, "slowdown", words, along=along)
    assert found["step"] == 40 and found["saving_ns"] == pytest.approx(60 * 30 * MS, rel=0.02)


def test_a_slowdown_by_a_copy_that_holds_the_host_longer_than_the_device(work):
    def body(job, number):
        job.step(20 * MS)
        if number >= 60:
            job.copy(120 * 10**6, TO_HOST, lasts=50 * MS)

    Job().run(work, body)
    warning(work, "slowdown", "copies take 10.0 ms more")


def test_a_gradual_slowdown_by_ever_more_kernels(work):
    def body(job, number):
        job.submit(MS, "cudaGraphLaunch", 1, 0)
        for _ in range(10 + number):
            job.launch(MS)
        job.wait()

    Job().run(work, body)
    warning(work, "slowdown", "more kernels")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {"throttled": "power,heat", "celsius": 91, "clock_mhz": 600}, "heat (91 °C), at 600 of 1410 MHz"),
        ({}, {"throttled": "power", "clock_mhz": 600}, "its power limit"),
        ({"throttled": "power"}, {"throttled": "power", "clock_mhz": 1380}, "the same kernels take longer"),
    ],
)
def test_a_slowdown_names_a_throttled_card(work, before, after, words):
    def body(job, number):
        if number in (0, 40):
            job.card(**after if number else before | {"clock_mhz": 1400})
        job.step(MS * (50 if number >= 40 else 20))

    Job().run(work, body)
    warning(work, "slowdown", words)


def run_ranks(work, extra_of, on_device=False, throttled=False):
    """Rank 2 takes `extra_of(step)` longer before each collective."""
    for rank in range(4):

        def body(job, number, is_slow=rank == 2):
            extra = extra_of(number)
            if is_slow and throttled and not number:
                job.card(throttled="heat", clock_mhz=500)
            job.launch(20 * MS + extra * (is_slow and on_device))
            job.pause(extra * (is_slow and not on_device))
            waiting = 0 if is_slow else extra if on_device else max(extra - 20 * MS, 0)
            job.lane.call("ncclAllReduce", 1, 1, 16, 7, 0, 1, 0)
            job.wait(at_least=20 * MS + waiting if not is_slow else 0)

        Job(rank).run(work, body, 40)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "rank 2, whose host spends 60.0 ms more"),
        ({"on_device": True}, "rank 2, whose device spends 60.0 ms more"),
        ({"on_device": True, "throttled": True}, "rank 2, whose card is throttled by heat"),
    ],
)
def test_a_straggler(work, options, words):
    run_ranks(work, lambda _: 60 * MS, **options)
    warning(work, "straggler", words)


def test_a_rank_that_writes_the_checkpoints_is_no_straggler(work):
    run_ranks(work, lambda number: 900 * MS * (number % 10 == 9))
    silent(work)


def test_memory_that_grows(work):
    Job().run(work, lambda job, number: (job.step(MS), number >= 30 and job.allocate(32 * MIB)))
    assert warning(work, "memory-growth", "32.0 MiB in each step", "at about step 541")["step"] == 29


def test_numbers_of_calls_and_steps_can_be_pasted(work):
    def leak(job, number):
        job.step(MS)
        job.allocate(8 * MIB)
        if number == 1199:
            job.lane.call("cudaSetDevice", 7, status=101)

    Job().run(work, leak, steps=1200)
    text = work.gputrace("diagnose", status=(0, 1)).stdout
    call = re.search(r"Call (\S+), at", text)[1]
    assert [each["id"] for each in work.json("calls", "--id", call)] == [work.calls("cudaSetDevice")[-1]["id"]]
    step = re.search(r"and .* after step (\S+)\.", text)[1]
    assert [each["step"] for each in work.json("steps", "--steps", step)] == [1198]


@pytest.mark.parametrize(
    "size_of", [lambda n: 64 * MIB * (n < 20), lambda n: 512 * MIB * (n & n - 1 == 0), lambda _: 4096]
)
def test_memory_that_levels_off_or_would_last(work, size_of):
    Job().run(work, lambda job, number: (job.step(MS), size_of(number) and job.allocate(size_of(number))))
    silent(work)
