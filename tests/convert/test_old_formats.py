"""How traces of formats 1 and 2 open. tests/reader/test_samples.py has what real ones must say."""

import gzip
import lzma
import os
import re
import struct
from pathlib import Path

import pytest
from harness import ROOT
from synthetic_format1 import CARRY, HEAD, RING, SLOT, Trace, block

TENSOR = 0x1000
PAUSED_OFFSET = 204
BLOCK_MAGIC = struct.pack("<I", 0x6B6C62F7)


def sample(name):
    return lzma.decompress((ROOT / f"tests/samples/{name}.gtrace.xz").read_bytes())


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


def test_ids_of_format_1_follow_time_and_run_on_through_the_processes(work):
    parent, child = Trace(pid=100), Trace(pid=200, start=10**9 + 1000)
    first, second = parent.lane(), parent.lane()
    first.call("cudaSetDevice", 1, at=100, lasts=5000)
    second.call("cudaSetDevice", 2, at=200)
    second.flush()
    child.lane().call("cudaSetDevice", 3, at=50)
    second.call("cudaSetDevice", 4, at=2000)
    parent.write(work.traces), child.write(work.traces)
    seen = [(call["id"], call["pid"], call["start_ns"], call["duration_ns"]) for call in work.json("calls")]
    assert seen == [(1, 100, 100, 5000), (2, 100, 200, 10), (4, 200, 1050, 10), (3, 100, 2000, 10)]
    assert [call["id"] for call in work.json("calls", "--pid", 200)] == [4]


def test_ids_of_format_1_leave_room_for_an_earlier_process_s_dropped_calls(work):
    parent, child = Trace(pid=100), Trace(pid=200, start=10**9 + 1000)
    lane, carried = parent.lane(), parent.carried()
    lane.serial = 50
    lane.flush(None)
    parent.drop("cudaSetDevice", 50)
    carried.call("cudnnCreateTensorDescriptor", 0x7FF0, outputs=[struct.pack("<Q", TENSOR)])
    carried.flush(CARRY)
    lane.call("cudaSetDevice", 1)
    child.lane().call("cudaSetDevice", 2)
    parent.write(work.traces), child.write(work.traces)
    assert [call["id"] for call in work.json("calls")] == [1, 52]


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


def test_a_lane_that_was_flushed_just_before_a_kill_is_not_read_twice(work):
    trace = counted(3)
    lane = trace.lanes[0]
    trace.streams[HEAD] += block(2, lane.body, lane.times, lane.origin)
    trace.write(work.traces)
    assert devices(work) == [0, 1, 2]


def test_the_size_cap_keeps_totals_and_carried_shapes(work):
    trace = Trace()
    lane, carried = trace.lane(), trace.carried()
    lane.begin("cudaDeviceSynchronize", at=100)
    lane.flush()
    lane.serial, lane.time = 1000, 5000
    lane.flush(None)
    carried.call("cudnnCreateTensorDescriptor", 0x7FF0, outputs=[struct.pack("<Q", TENSOR)], at=2000)
    carried.call("cudnnSetTensor4dDescriptor", TENSOR, 0, 0, 8, 3, 32, 32)
    carried.flush(CARRY)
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


def test_damage_costs_only_its_block_and_is_reported(work):
    trace = counted(450)
    data = bytearray(trace.bytes())
    starts = [found.start() for found in re.finditer(BLOCK_MAGIC, data) if found.start() > 2 * SLOT]
    data[starts[1] + 200] ^= 1
    trace.write(work.traces).write_bytes(data)
    assert devices(work) == [*range(100), *range(200, 450)]
    assert "damaged" in work.gputrace("summary").stderr


def test_a_cut_is_reported(work):
    trace = counted(450)
    trace.write(work.traces).write_bytes(trace.bytes()[: 2 * SLOT + 2500])
    assert devices(work) == list(range(200))
    assert "truncated" in work.gputrace("summary").stderr


def test_losses_are_reported(work):
    trace = counted(3)
    trace.lost_calls = 7
    trace.write(work.traces)
    assert "7 calls were lost" in work.gputrace("summary").stderr


@pytest.mark.parametrize("name", ["format1-training", "format2-paused"])
def test_a_packed_trace_says_the_same(work, name):
    (work.path / "plain.gtrace").write_bytes(sample(name))
    (work.path / "packed.gtrace.gz").write_bytes(gzip.compress(sample(name), 1))
    assert work.json("calls", "packed.gtrace.gz") == work.json("calls", "plain.gtrace") != []


def test_only_reading_needs_room_for_the_conversion(work):
    path = counted(3).write(work.traces)
    nowhere = {"TMPDIR": work.path / "absent"}
    assert "cannot be converted in" in work.gputrace("calls", env=nowhere, status=(0, 1, 2)).stderr
    assert work.gputrace("clean", "--keep", 0, env=nowhere).stderr == ""
    assert not path.exists()


def test_pause_and_resume_write_where_an_old_process_reads(work):
    status = Path("/proc/self/stat").read_text().rsplit(")", 1)[1].split()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    trace = Trace(pid=os.getpid(), boot_id=boot, start_time=status[19])
    trace.ending = (0, 0)
    trace.lane().call("cudaSetDevice", 0)
    path, paused = trace.write(work.traces), bytearray(trace.bytes())
    paused[PAUSED_OFFSET] = 1
    work.gputrace("pause")
    assert path.read_bytes() == paused
    work.gputrace("resume")
    assert path.read_bytes() == trace.bytes()


def test_only_the_converter_knows_the_old_formats():
    sources = [path for folder in ("common", "shim", "tools") for path in (ROOT / folder).rglob("*.[ch]")]
    signs = r"[Ff]ormats? [12]\b|(?:header\.|header->)format *[=!<>]=? *\d|convert/old/|struct retention"
    knowing = {path.parent.relative_to(ROOT) for path in sources if re.search(signs, path.read_text())}
    assert knowing == {Path("tools/convert"), Path("tools/convert/old")}
