"""Reading events: order, nesting, ids, the size cap's gap, and damage."""

import random
import struct

import pytest
import synthetic
from synthetic import PAUSED, RING, SLOT, Trace, payload

TENSOR = 0x1000


def devices(work, *options):
    return [call["args"]["device"] for call in work.json("calls", *options)]


def counted(count, per_block=100):
    trace = Trace()
    lane = trace.lane()
    for i in range(count):
        lane.call("cudaSetDevice", i)
        if i % per_block == per_block - 1:
            lane.flush()
    return trace


def test_threads_and_processes_merge_by_start_time(work):
    parent, child = Trace(pid=100), Trace(pid=200, start=10**9 + 1000)
    first, second = parent.lane(), parent.lane()
    first.call("cudaSetDevice", 1, at=100, lasts=5000)
    second.call("cudaSetDevice", 2, at=200)
    second.flush()
    child.lane().call("cudaSetDevice", 3, at=50)
    second.call("cudaSetDevice", 4, at=2000)
    parent.write(work.traces), child.write(work.traces)
    seen = [(call["id"], call["pid"], call["start_ns"], call["duration_ns"]) for call in work.json("calls")]
    assert seen == [(1, 100, 100, 5000), (2, 100, 200, 10), (10**12 + 1, 200, 1050, 10), (3, 100, 2000, 10)]
    assert [call["id"] for call in work.json("calls", "--pid", 200)] == [10**12 + 1]


def test_a_call_that_spans_blocks_keeps_its_arguments_and_outputs(work):
    trace = Trace()
    lane = trace.lane()
    lane.begin("cudaMalloc", 0x7FF0, 4096, at=100)
    for _ in range(3):
        lane.flush()
        lane.resume("cudaMalloc", 100, 0, 0x7FF0, 4096)
        lane.call("cuCtxSynchronize")
    lane.end(0, struct.pack("<Q", 0xABC000), at=900)
    trace.write(work.traces)
    outer, *inner = work.json("calls")
    assert (outer["args"], outer["duration_ns"]) == ({"devPtr": "0xabc000", "size": 4096}, 800)
    assert [call["depth"] for call in inner] == [1, 1, 1]


def test_calls_that_do_not_return_have_no_duration_or_status(work):
    trace = Trace()
    lane = trace.lane()
    lane.begin("cudaSetDevice", 1)
    lane.event(synthetic.UNWOUND)
    lane.begin("cudaMalloc", 0x7FF0, 64)
    trace.write(work.traces)
    seen = [(call["outcome"], call["depth"], call["duration_ns"], call["status"]) for call in work.json("calls")]
    assert seen == [("unwound", 0, None, None), ("in_flight", 0, None, None)]
    assert work.calls("cudaMalloc")[0]["args"]["devPtr"] is None


def test_not_ready_is_no_error(work):
    trace = Trace()
    lane = trace.lane()
    lane.call("cudaStreamQuery", 0, status=600)
    lane.call("cudaStreamQuery", 0, status=700)
    trace.write(work.traces)
    (total,) = work.json("summary")[0]["functions"]
    assert (total["calls"], total["errors"]) == (2, 1)
    assert [call["status_name"] for call in work.json("calls", "--failed")] == ["cudaErrorIllegalAddress"]


def test_a_lane_that_was_flushed_just_before_a_kill_is_not_read_twice(work):
    trace = counted(3)
    lane = trace.lanes[0]
    trace.streams[synthetic.HEAD] += synthetic.block(2, lane.body, lane.times, lane.origin)
    trace.write(work.traces)
    assert devices(work) == [0, 1, 2]


def test_the_size_cap_keeps_totals_and_paused_calls_rebuild_shapes(work):
    trace = Trace()
    lane, paused = trace.lane(), trace.lane()
    lane.begin("cudaDeviceSynchronize", at=100)
    lane.flush()
    lane.serial, lane.time = 1000, 5000
    lane.flush(None)
    paused.event(PAUSED, payload(1))
    paused.call("cudnnCreateTensorDescriptor", 0x7FF0, outputs=[struct.pack("<Q", TENSOR)], at=2000)
    paused.call("cudnnSetTensor4dDescriptor", TENSOR, 0, 0, 8, 3, 32, 32)
    trace.drop("cudaStreamSynchronize", 999, errors=2, ticks=3000)
    lane.resume("cudaStreamSynchronize", 4000, 999, 0)
    lane.end(at=6000)
    lane.call("cudnnGetTensorSizeInBytes", TENSOR, 0x7FF0)
    lane.flush(RING)
    trace.write(work.traces)

    lost, resumed, query = work.json("calls")
    assert (lost["outcome"], resumed["start_ns"], resumed["duration_ns"]) == ("lost", 4000, 2000)
    assert query["args"]["tensorDesc"]["dims"] == [8, 3, 32, 32]
    (summary,) = work.json("summary")
    totals = {row["function"]: (row["calls"], row["errors"], row["host_ns"]) for row in summary["functions"]}
    assert totals["cudaStreamSynchronize"] == (999, 2, 5000)
    assert "cudnnSetTensor4dDescriptor" not in totals
    assert summary["dropped_calls"] == 999
    for command in "summary", "calls", "libs", "ops", "memory":
        assert "dropped 999 calls" in work.gputrace(command).stderr


@pytest.mark.parametrize("offset", [0, 16, 24, 32, 56, 200], ids=["magic", "size", "times", "sequence", "lane", "body"])
def test_damage_costs_only_its_block(work, offset):
    trace = counted(1050)
    data = bytearray(trace.bytes())
    blocks = [at for at in range(2 * SLOT, 3 * SLOT) if data[at : at + 4] == struct.pack("<I", 0x6B6C62F7)]
    data[blocks[4] + offset] ^= 0x55
    trace.write(work.traces).write_bytes(data)
    assert devices(work) == [*range(400), *range(500, 1050)]
    assert "damaged" in work.gputrace("summary").stderr


def test_a_truncated_trace_gives_its_whole_blocks(work):
    trace = counted(1000)
    trace.write(work.traces).write_bytes(trace.bytes()[: 2 * SLOT + len(trace.streams[synthetic.HEAD]) * 55 // 100])
    seen = devices(work)
    assert seen == list(range(500))
    assert "truncated" in work.gputrace("calls").stderr


def test_absurd_nesting_is_cut_off(work):
    trace = Trace()
    lane = trace.lane()
    for _ in range(5000):
        lane.begin("cudaDeviceSynchronize")
    trace.write(work.traces)
    assert len(work.json("calls")) == 64
    assert "limits" in work.gputrace("summary").stderr


def test_unknown_notes_events_and_blocks_are_skipped(work):
    trace = counted(2)
    trace.note("invented", field="value")
    trace.lanes[0].event(40, b"later")
    trace.lanes[0].call("cudaSetDevice", 2)
    trace.streams[synthetic.HEAD] += synthetic.block(9, b"later")
    trace.write(work.traces)
    assert devices(work) == [0, 1, 2]
    assert work.gputrace("summary").stderr == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"\x7fELF" + bytes(5000), "is not a gputrace trace"),
        (b"GTRACE\r\n\x01\0\0\0", "is truncated"),
        (b"GTRACE\r\n\x63" + bytes(5000), "newer format 99"),
    ],
    ids=["missing", "empty", "foreign", "short", "newer"],
)
def test_an_unreadable_trace_gets_one_line(work, content, cause):
    if content is not None:
        (work.path / "bad.gtrace").write_bytes(content)
    for command in "summary", "calls", "libs", "ops", "memory":
        done = work.gputrace(command, "bad.gtrace", status=(2,))
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        assert "bad.gtrace" in done.stderr and cause in done.stderr


def test_random_changes_to_a_lane_never_crash_the_reader(work):
    trace = Trace()
    lane = trace.lane()
    for i in range(20):
        lane.call("cudnnSetTensorNdDescriptor", TENSOR, 0, 4, 8, struct.pack("<4i", i, 2, 3, 4), 8, bytes(16))
        lane.call("cudnnAddTensor", 1, 8, bytes(8), TENSOR, 0, 8, bytes(8), TENSOR, 0)
        lane.call("cudaMalloc", 8, 4096, outputs=[struct.pack("<Q", 4096 * i)])
    path, original, choose = trace.write(work.traces), trace.bytes(), random.Random(1)
    for _ in range(30):
        data = bytearray(original)
        for _ in range(8):
            data[len(data) - SLOT + choose.randrange(128 + len(lane.body))] = choose.randrange(256)
        path.write_bytes(data)
        assert all("function" in call for call in work.json("calls"))
        assert len(work.json("summary")) == 1
