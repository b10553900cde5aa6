"""Findings that compare steps. The traces are written by hand, so that a busy machine cannot disturb their times."""

import re

import pytest
from diagnosing import finding, silent
from synthetic import DELAY, EXIT, payload
from synthetic_job import MIB, MS, TO_HOST, US, Job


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
        lambda job, number: job.step(50 * MS, 900 * MS * (number == 49)),
        lambda job, number: job.step(MS * (10 + number * 37 % 40)),
        lambda job, number: job.step(20 * MS + number * MS // 4),
        lambda job, number: job.step(MS * (60 if 40 < number < 70 else 20)),
        lambda job, number: job.step(MS * (90 if number < 30 else 20)),
        lambda job, number: job.step(MS * (23 if number >= 50 else 20)),
    ],
    ids=["overlapped", "brief", "one checkpoint", "varying", "decoding", "recovered", "warm-up", "a little slower"],
)
def test_healthy_steps(work, body):
    Job().run(work, body)
    silent(work)


def test_rare_stalls_count_by_their_sum(work):
    Job().run(work, lambda job, number: job.step(50 * MS, 900 * MS * (number % 10 == 9)))
    assert warning(work, "host-stall", "9 stalls of about 900 ms")["saving_ns"] == pytest.approx(8.1e9, rel=0.03)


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


def test_fewer_launches_also_save_their_waits_for_a_core(work):
    def body(job, _):
        for _ in range(100):
            job.launch(3 * US, lasts=150 * US)
        job.submit(US, "cudaGraphLaunch", 1, 0)
        job.lane.event(DELAY, payload(4 * MS, 15 * MS))

    Job().run(work, body)
    assert warning(work, "launch-bound")["saving_ns"] == pytest.approx(100 * 14.7 * MS * 3 / 4, rel=0.05)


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


@pytest.mark.parametrize("later_ms", [20, 50])
def test_a_slowdown_of_the_device_is_seen_through_a_host_that_wakes_late(work, later_ms):
    def body(job, number):
        device_ns = MS * (later_ms if number >= 60 else 20)
        job.launch(device_ns)
        job.wait(at_least=device_ns + (60 * MS if number % 3 == 0 else 0))

    Job().run(work, body)
    steps = [each["step"] for each in work.json("diagnose") if each["id"] == "slowdown"]
    assert steps == ([60] if later_ms > 20 else [])


def test_a_slowdown_by_a_copy_that_holds_the_host_longer_than_the_device(work):
    def body(job, number):
        job.step(20 * MS)
        if number >= 60:
            job.copy(120 * 10**6, TO_HOST, lasts=50 * MS)

    Job().run(work, body)
    warning(work, "slowdown", "copies take 10.0 ms more", along=["pageable-copies"])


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
    warning(work, "host-stall", '"rank": 2')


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


def overlapping(job, _):
    job.launch(10 * MS, stream=16)
    job.launch(8 * MS, stream=32)
    job.wait()


def test_work_that_overlaps_counts_once(work):
    Job().run(work, overlapping)
    for step in work.json("steps"):
        assert (step["device_ns"], step["busy_ns"]) == (18 * MS, 10 * MS) and step["busy_ns"] <= step["duration_ns"]
    assert "the device works for 10.0 ms, and" in work.gputrace("steps").stdout
    silent(work)


def test_overlap_hides_no_idle_time(work):
    Job().run(work, lambda job, number: (job.copy(4096), overlapping(job, number), job.pause(8 * MS)), 40)
    warning(work, "input-starved", "takes 18.0 ms", "that is 8.00 ms")


@pytest.mark.parametrize(("collective_ns", "is_hidden"), [(9 * MS, True), (20 * MS, False)])
def test_time_in_collectives_is_no_work_unless_it_sets_the_pace(work, collective_ns, is_hidden):
    def body(job, _):
        job.launch(collective_ns, stream=16, name="ncclDevKernel_AllReduce_Sum_f32_RING_LL")
        for _ in range(100):
            job.launch(3 * US, lasts=100 * US, name="small")
        job.wait()

    Job().run(work, body)
    assert "works for 300 µs and is only in collectives for" in work.gputrace("steps").stdout
    if is_hidden:
        warning(work, "launch-bound", "101 kernels")
    else:
        warning(work, "communication-bound", "50%", "moving the data")


@pytest.mark.parametrize(("steps", "is_short"), [(100, False), (10, True), (3, True)])
def test_nothing_wrong_comes_with_the_idle_share(work, steps, is_short):
    Job().run(work, lambda job, _: job.step(45 * MS, 5 * MS), steps)
    for options in ([], ["--markdown"]):
        text = work.gputrace("diagnose", *options).stdout
        assert re.search(r"Nothing wrong was found. The device was idle for (6.9|9.1|9.9)%", text), text
        assert ("too short to judge" in text) == is_short


def test_without_device_times_the_idle_share_is_unknown(work):
    Job(source=None).run(work, lambda job, _: job.step(45 * MS, 5 * MS))
    assert "the idle share is unknown" in work.gputrace("diagnose").stdout


@pytest.mark.parametrize("waits", [False, True])
def test_native_layers_are_no_leak(work, waits):
    def body(job, number):
        if not number:
            job.launch(MS, name="embed")
        job.allocate(512 * MIB), job.launch(MS, name="norm"), job.launch(MS, name="gemm")
        if waits:
            job.wait()
        if number == 30:
            job.lane.call("cudaMalloc", 8, 1024 * MIB, status=2)

    job = Job()
    job.trace.ending = (EXIT, 1)
    job.run(work, body, 31)
    found = finding(work, "out-of-memory", along=["memory-growth"] * waits)
    assert ("Lower the batch size" in found["fix"], "put this off" in found["fix"]) == (not waits, waits)


@pytest.mark.parametrize("pool", [MIB, 12 << 30])
def test_a_failure_that_no_call_explains_is_blamed_on_nothing(work, pool):
    job = Job()
    job.trace.ending = (EXIT, 1)
    job.allocate(pool)
    job.run(work, lambda job, _: job.step(MS), 3)
    found = finding(work, "program-failed", "no GPU call in the trace explains it", "a framework's own errors")
    assert "outside" not in str(found) and ("12.0 GiB of the device's 16.0 GiB" in str(found)) == (pool > MIB)
