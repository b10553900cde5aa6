"""What the reader makes of device activity, on traces written byte by byte."""

import pytest
from synthetic import ACTIVITY, HEAD, NOTES, Trace, block, payload
from timed import figures, summary

CUPTI, EVENT, KERNEL, EVENT_KERNEL = 1, 2, 0, 6
MS = 10**6


@pytest.fixture
def trace():
    made = Trace()
    made.note("device", index=0)
    made.note("timing", source="cupti")
    for number, name in enumerate(["first", "second"]):
        made.note("kernel", id=number, name=name)
    return made


def launch(lane, kernel, grid=1, at=None):
    """Returns the serial."""
    lane.begin("cuLaunchKernel", 64, grid, 1, 1, 32, 1, 1, 0, 0, 0, 0, at=at)
    lane.event(EVENT_KERNEL, payload(kernel))
    lane.end()
    return lane.serial - 1


def finish(lane, serial, kernel, ns, start=None, source=CUPTI, at=None):
    origin = (0, 0) if serial is None else (lane.index + 1, serial)
    ticks = 0 if start is None else lane.trace.start + start
    lane.event(ACTIVITY, payload(source, KERNEL, *origin, 1, 7, ticks, ns, kernel + 1, 0, 0, 0, 0, 0, 0, 0), at)
    if len(lane.body) > 30000:
        lane.flush(HEAD)


def test_statistics_orders_and_single_launches(work, trace):
    lane = trace.lane()
    for ns in [10] * 98 + [20, 500]:
        finish(lane, launch(lane, 0, grid=ns), 0, ns, start=lane.time)
    finish(lane, launch(lane, 1), 1, 400, source=EVENT)
    trace.write(work.traces)
    row = work.json("kernels")[0]
    assert [row[f"{key}_ns"] for key in ("device", "mean", "p50", "p99", "max")] == [1500, 15, 10, 20, 500]
    assert row["share"] == pytest.approx(1500 / 1900)
    assert [(each["grid"][0], each["launches"]) for each in row["configurations"]] == [(10, 98), (20, 1), (500, 1)]
    for key, top in {"time": "first", "mean": "second", "p99": "second", "max": "first", "launches": "first"}.items():
        assert [row["name"] for row in work.json("kernels", "--sort", key, "-n", 1)] == [top]
    slowest = [(row["name"], row["device_ns"], row["call_id"]) for row in work.json("kernels", "--slowest", 3)]
    assert slowest == [("first", 500, 100), ("second", 400, 101), ("first", 20, 99)]
    assert work.json("kernels", "--slowest", 2)[1]["start_ns"] is None
    table = work.gputrace("kernels").stdout
    assert "cupti" in table and "event" in table
    assert "from 1 to" in work.gputrace("kernels", "--slowest", 0, status=(2,)).stderr


def test_a_record_with_no_call_is_not_a_second_launch(work, trace):
    lane = trace.lane()
    launch(lane, 0)
    finish(lane, None, 0, 100)
    finish(lane, None, 1, 30)
    finish(lane, 9999, 1, 30)
    trace.write(work.traces)
    assert figures(work) == {"first": (1, 1, 100), "second": (2, 2, 60)}
    assert "no known call: 3" in work.gputrace("kernels").stdout


def test_busy_time_counts_overlap_once_and_gaps_say_what_the_host_did(work, trace):
    lane = trace.lane()
    lane.call("cuMemFree_v2", 0x1000, at=16 * MS, lasts=20 * MS)
    lane.call("cuMemFree_v2", 0x2000, at=60 * MS, lasts=1 * MS)
    for start, ns in [(90, 10), (5, 10), (40, 10), (0, 10)]:
        finish(lane, None, 0, ns * MS, start=start * MS + 1, at=101 * MS)
    trace.write(work.traces)
    (device,) = summary(work)["devices"]
    assert (device["busy_ns"], device["span_ns"], device["source"]) == (35 * MS, 100 * MS, "cupti")
    gaps = [(gap["duration_ns"], gap["in_calls_ns"], gap["call_id"]) for gap in device["idle_gaps"]]
    assert gaps == [(40 * MS, 1 * MS, 2), (25 * MS, 20 * MS, 1)]
    text = work.gputrace("summary").stdout
    assert "35%" in text and "in cuMemFree_v2 (call 1)" in text and "outside GPU calls (98%)" in text


def test_work_that_is_reported_very_late_fills_its_gap(work, trace):
    lane = trace.lane()
    finish(lane, None, 0, 1000, start=1000)
    for index in range(20000):
        finish(lane, None, 0, 1000, start=10 * MS + 1000 * index)
    finish(lane, None, 1, 10 * MS - 2000, start=2000)
    trace.write(work.traces)
    (device,) = summary(work)["devices"]
    assert (device["busy_ns"], device["idle_gaps"]) == (device["span_ns"], [])


def test_events_give_an_upper_bound_and_no_gaps(work, trace):
    lane = trace.lane()
    finish(lane, launch(lane, 0, at=MS), 0, 2 * MS, source=EVENT, at=11 * MS)
    trace.write(work.traces)
    (device,) = summary(work)["devices"]
    assert (device["busy_ns"], device["span_ns"], device["idle_gaps"]) == (2 * MS, 10 * MS, None)
    assert "≤ 2.00 ms" in work.gputrace("summary").stdout


def test_hostile_names_and_times_stay_text(work, trace):
    trace.note("kernel", id=2, name=b"\x1b[2J<b>\xff\n" * 20)
    trace.note("timing", source="none", reason=b"\x1b]0;title\x07")
    lane = trace.lane()
    for ns in (2**64 - 1, 2**63, 0):
        finish(lane, launch(lane, 2), 2, ns, start=2**62)
    trace.write(work.traces)
    for command in (["kernels"], ["kernels", "--full"], ["kernels", "--slowest", 5], ["summary"]):
        output = work.gputrace(*command).stdout
        assert "\x1b" not in output and "\\x1b" in output
    assert work.json("kernels")[0]["launches"] == 3


def test_kernels_beyond_the_limit_are_counted(work, trace):
    lane = trace.lane()
    notes = (f"kind=kernel\0id={number}\0name=kernel{number}\0".encode() for number in range(2, 16400))
    trace.streams[NOTES] += b"".join(block(1, note) for note in notes)
    for number in range(2, 16400):
        finish(lane, None, number, 10)
    trace.write(work.traces)
    assert "too many kernels" in work.gputrace("kernels").stderr
    assert [work.json("kernels")[0][key] for key in ("name", "launches", "device_ns")] == ["(further kernels)", 14, 140]
