"""An old trace whose lanes have different gaps gives what is known, and invents nothing."""

import csv
import struct

import pytest
from synthetic import payload
from synthetic_format1 import ACTIVITY, CARRY, HEAD, RING, Trace

PUSH, POP, START, END = 10, 11, 12, 13
TENSOR, BUFFER, COMM = 0x5000, 0x7000_0000, 0x50
BAD_PARAM = 2000
MS = 10**6
EXITED, KILLED = (1, 0), (2, 9)
DROPPED_PERIOD_OFFSET, ENDING_OFFSET = 120, 208
CREATE, SET, DESTROY = "cudnnCreateTensorDescriptor", "cudnnSetTensor4dDescriptor", "cudnnDestroyTensorDescriptor"


class Capped(Trace):
    """Keeps the header's dropped period as the shim does."""

    def __init__(self, **options):
        super().__init__(**options)
        self.gaps, self.ending = [], EXITED

    def lose(self, lane, until, **calls):
        """The lane's events so far stay in the head, and the next are dropped."""
        if lane.body:
            lane.flush(HEAD)
        self.gaps.append((self.start + lane.time, self.start + until))
        lane.time = until
        lane.serial += sum(calls.values())
        lane.flush(None)
        for function, count in calls.items():
            self.drop(function, count)

    def carry(self, lane):
        """A lane to flush to CARRY, with calls of this one's thread."""
        carried = self.carried()
        carried.tid = lane.tid
        carried.restart()
        return carried

    def header(self):
        header = bytearray(super().header())
        if self.gaps:
            starts, ends = zip(*self.gaps, strict=True)
            struct.pack_into("<2Q", header, DROPPED_PERIOD_OFFSET, min(starts), max(ends))
        struct.pack_into("<Ii", header, ENDING_OFFSET, *self.ending)
        return bytes(header)


def pointer(value):
    return [struct.pack("<Q", value)]


def create(lane, at=None):
    lane.call(CREATE, 0x7FF0, outputs=pointer(TENSOR), at=at)


def shape(lane, size, **options):
    lane.call(SET, TENSOR, 0, 0, size, size, size, size, **options)


def use(lane, at=None, **options):
    lane.call("cudnnGetTensorSizeInBytes", TENSOR, 0x7FF0, at=at, **options)


def sizes_used(work):
    return [(call["args"]["tensorDesc"].get("dims") or [None])[0] for call in work.calls("cudnnGetTensorSizeInBytes")]


def diagnosis(work):
    return " ".join(work.gputrace("diagnose", status=(0, 1)).stdout.split())


def shared_descriptor(**dropped):
    """The main thread makes a descriptor, and loses its calls until 9000. A quiet thread uses it meanwhile."""
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    create(main)
    shape(main, 1)
    trace.lose(main, 9000, **dropped)
    use(quiet, at=5000)
    return trace, main, trace.carry(main)


def test_a_shape_is_unknown_until_the_carried_setter_that_may_have_replaced_another(work):
    trace, main, carried = shared_descriptor(**{SET: 2})
    shape(carried, 3, at=6000)
    carried.flush(CARRY)
    use(trace.lanes[1], at=7000)
    use(main)
    trace.write(work.traces)
    assert sizes_used(work) == [None, 3, 3]


def test_a_shape_is_unknown_before_a_carried_destruction(work):
    trace, _, carried = shared_descriptor(**{SET: 1, DESTROY: 1})
    carried.call(DESTROY, TENSOR, at=6000)
    carried.flush(CARRY)
    trace.write(work.traces)
    assert sizes_used(work) == [None]


def test_a_shape_is_unknown_if_its_address_may_have_been_used_again(work):
    trace, _, _ = shared_descriptor(**{SET: 1, CREATE: 1, DESTROY: 1})
    trace.lanes[1].call(DESTROY, TENSOR)
    trace.write(work.traces)
    assert sizes_used(work) == [None]


def test_a_shape_that_nothing_undid_is_known(work):
    trace, _, _ = shared_descriptor(**{SET: 1000})
    trace.write(work.traces)
    assert sizes_used(work) == [1]


def test_a_shape_is_known_if_no_setter_of_its_type_was_dropped(work):
    trace, _, carried = shared_descriptor(**{"cudnnSetStream": 1000, DESTROY: 1})
    carried.call(DESTROY, TENSOR, at=6000)
    carried.flush(CARRY)
    trace.write(work.traces)
    assert sizes_used(work) == [1]


@pytest.mark.parametrize(("later", "size"), [("destroys", 5), ("reuses the address", 5), ("sets", None)])
def test_a_quiet_thread_knows_its_own_descriptor_unless_another_sets_it(work, later, size):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    trace.lose(main, 9000, **{CREATE: 9, SET: 9, DESTROY: 9})
    create(quiet, at=5000)
    shape(quiet, 5)
    use(quiet)
    carried = trace.carry(main)
    if later == "reuses the address":
        quiet.call(DESTROY, TENSOR)
        create(carried, at=5500)
    if later == "destroys":
        carried.call(DESTROY, TENSOR, at=6000)
    else:
        shape(carried, 7, at=6000)
    carried.flush(CARRY)
    trace.write(work.traces)
    assert sizes_used(work) == [size]


@pytest.mark.parametrize(("at", "is_accused"), [(5000, False), (9500, True)])
def test_a_destroyed_handle_may_have_been_made_again_in_the_dropped_period(work, at, is_accused):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    create(main)
    main.call(DESTROY, TENSOR)
    trace.lose(main, 9000, **{CREATE: 1, DESTROY: 1})
    shape(quiet, -1, status=BAD_PARAM, at=at)
    trace.write(work.traces)
    assert ("invalid-handle" in diagnosis(work)) == is_accused


def test_a_descriptor_is_not_called_unset_when_its_setter_may_be_dropped(work):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    create(main)
    trace.lose(main, 9000, **{SET: 1, DESTROY: 1})
    use(quiet, at=5000, status=BAD_PARAM)
    carried = trace.carry(main)
    carried.call(DESTROY, TENSOR, at=6000)
    carried.flush(CARRY)
    trace.write(work.traces)
    assert "never set" not in diagnosis(work)


def test_a_copy_is_not_called_pageable_when_its_buffer_may_be_dropped(work):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    main.call("cudaMalloc", 0x7FF0, 4096, outputs=pointer(BUFFER))
    trace.lose(main, 9000, cudaMallocHost=1, cudaFreeHost=1)
    quiet.call("cudaMemcpyAsync", BUFFER, 0x9000, 100, 1, 0, at=5000)
    quiet.call("cudaMemcpyAsync", BUFFER, 0x9000, 7, 1, 0, at=9500)
    trace.write(work.traces)
    assert work.json("memory")[0]["pageable_copies"]["bytes"] == 7


def polled():
    """A thread that polls has lost all its calls from the start on, so the dropped period covers the head too."""
    trace = Capped()
    main, poller = trace.lane(), trace.lane()
    trace.lose(poller, 8 * MS, cudaGetDevice=1000)
    return trace, main


def ranges(work):
    work.gputrace("export", "--format", "csv", "-t", "ranges", "-o", "ranges.csv")
    with open(work.path / "ranges.csv") as file:
        return {row["name"]: row["duration_ns"] for row in csv.DictReader(file)}


def test_ranges_end_at_the_gap_of_their_own_lane(work):
    trace, main = polled()
    main.event(PUSH, b"whole", at=100)
    main.event(POP, at=200)
    main.event(PUSH, b"cut")
    trace.lose(main, 9 * MS, cudaGetDevice=1)
    main.event(POP)
    trace.write(work.traces)
    assert ranges(work) == {"whole": "100", "cut": ""}


def test_a_lane_without_a_gap_keeps_its_ranges(work):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    quiet.event(PUSH, b"waiting", at=10)
    main.call("cudaSetDevice", 0, at=100)
    trace.lose(main, 9000, cudaSetDevice=1)
    quiet.event(POP, at=10010)
    trace.write(work.traces)
    assert ranges(work) == {"waiting": "10000"}


def test_a_started_range_whose_end_may_be_dropped_names_no_later_work(work):
    trace = Capped()
    main, quiet = trace.lane(), trace.lane()
    trace.lose(main, 9000, cudaSetDevice=1)
    quiet.event(START, payload(1) + b"whole", at=4000)
    quiet.event(END, payload(1), at=4100)
    quiet.event(START, payload(2) + b"handed over")
    main.call("cudaDeviceSynchronize")
    trace.write(work.traces)
    assert ranges(work) == {"whole": "100", "handed over": ""}
    work.gputrace("export", "--format", "csv", "-t", "calls", "-o", "calls.csv")
    assert "handed over" not in (work.path / "calls.csv").read_text()


@pytest.mark.parametrize("has_start", [True, False])
def test_the_busy_share_leaves_out_the_work_of_the_dropped_period(work, has_start):
    trace, main = polled()

    def work_for_a_tenth(milliseconds):
        for at in milliseconds:
            start = trace.start + at * MS if has_start else 0
            main.event(ACTIVITY, payload(1, 0, 0, 0, 1, 7, start, MS // 10), at=at * MS + MS // 10)

    work_for_a_tenth(range(5))
    trace.lose(main, 10 * MS, cudaGetDevice=1)
    work_for_a_tenth(range(10, 15))
    main.flush(RING)
    trace.write(work.traces)
    (device,) = work.json("summary")[0]["devices"]
    assert (device["busy_ns"], device["span_ns"]) == (MS // 2, 4 * MS + MS // 10)


def rank_of_two(rank, joins=True):
    trace = Capped(pid=100 + 10 * rank, env={"RANK": rank})
    lane = trace.lane()
    if joins:
        lane.call("ncclCommInitRank", 0x7FF0, 2, bytes(128), rank, outputs=pointer(COMM))
    return trace, lane


def reduce(lane, *counts):
    for count in counts:
        lane.call("ncclAllReduce", 0, 0, count, 7, 0, COMM, 0)


def hang(work, trace, lane):
    lane.begin("cudaDeviceSynchronize")
    lane.time += 5000 * MS
    trace.ending = KILLED
    trace.write(work.traces)


def write_whole_rank(work, collectives):
    trace, lane = rank_of_two(0)
    reduce(lane, *range(collectives))
    hang(work, trace, lane)


@pytest.mark.parametrize(("dropped", "verdict"), [(6, "program hung"), (5, "made 8 collectives")])
def test_dropped_collectives_count_when_none_follows(work, dropped, verdict):
    write_whole_rank(work, 9)
    trace, lane = rank_of_two(1)
    reduce(lane, 0, 1, 2)
    trace.lose(lane, 9000, ncclAllReduce=dropped)
    hang(work, trace, lane)
    assert verdict in diagnosis(work)


@pytest.mark.parametrize(("last", "verdict"), [(8, "program hung"), (77, "As collective 9,")])
def test_collectives_keep_their_numbers_when_another_lane_has_an_earlier_gap(work, last, verdict):
    write_whole_rank(work, 9)
    trace, lane = rank_of_two(1)
    trace.lose(trace.lane(), 8000, cudaGetDevice=1000)
    reduce(lane, 0, 1, 2)
    trace.lose(lane, 9000, ncclAllReduce=5)
    reduce(lane, last)
    hang(work, trace, lane)
    assert verdict in diagnosis(work)


def test_dropped_collectives_may_belong_to_a_dropped_communicator(work):
    write_whole_rank(work, 2)
    trace, lane = rank_of_two(1)
    reduce(lane, 0)
    trace.lose(lane, 9000, ncclCommInitRank=1, ncclAllReduce=5)
    reduce(lane, 1)
    hang(work, trace, lane)
    assert "program hung" in diagnosis(work)


def test_a_rank_whose_joining_was_dropped_is_not_called_absent(work):
    write_whole_rank(work, 0)
    trace, lane = rank_of_two(1, joins=False)
    trace.lose(lane, 9000, ncclCommInitRank=1)
    hang(work, trace, lane)
    assert "program hung" in diagnosis(work)


@pytest.mark.parametrize("command", ["crash", "diagnose"])
def test_a_crash_may_lie_in_a_lost_call(work, command):
    trace = Trace()
    trace.lane().call("cudaSetDevice", 0)
    trace.lost_calls = 2
    trace.note("crash", signal=11, module="- /lib/libcudnn.so.9", frame="0 4096 1")
    trace.write(work.traces)
    report = " ".join(work.gputrace(command, status=(0, 1)).stdout.split())
    assert "lost 2 calls, so whether one was in flight is unknown" in report and "outside any" not in report


def test_a_kill_may_lie_in_a_lost_call(work):
    trace = Capped()
    trace.ending = KILLED
    trace.lane().call("cudaSetDevice", 0)
    trace.lost_calls = 1
    trace.write(work.traces)
    report = " ".join(work.gputrace("crash", status=(0, 1)).stdout.split())
    assert "by SIGKILL. The trace lost 1 call, so whether one was in flight is unknown." in report
