"""What the reader makes of a trace whose lanes have different gaps: it gives what is known, and invents nothing."""

import csv
import struct

import pytest
from synthetic import ACTIVITY, RING, ROW_OBJECT, Trace, payload

PUSH, POP, START, END = 10, 11, 12, 13
TENSOR, BUFFER, COMM = 0x5000, 0x7000_0000, 0x50
BAD_PARAM = 2000
MS = 10**6
KILLED = (2, 9)
SETTING = 2
CREATE, SET, DESTROY = "cudnnCreateTensorDescriptor", "cudnnSetTensor4dDescriptor", "cudnnDestroyTensorDescriptor"
USE = "cudnnGetTensorSizeInBytes"


def pointer(value):
    return [struct.pack("<Q", value)]


def create(lane, at=None):
    lane.call(CREATE, 0x7FF0, outputs=pointer(TENSOR), at=at)


def shape(lane, size, **options):
    lane.call(SET, TENSOR, 0, 0, size, size, size, size, **options)


def use(lane, at=None, **options):
    lane.call(USE, TENSOR, 0x7FF0, at=at, **options)


def sizes_used(work):
    return [(call["args"]["tensorDesc"].get("dims") or [None])[0] for call in work.calls(USE)]


def diagnosis(work):
    return " ".join(work.gputrace("diagnose", status=(0, 1)).stdout.split())


def stated_use(trace, size):
    """The kind of a use of a descriptor of this size."""
    content = trace.stated(CREATE, 0) + trace.stated(SET, TENSOR, 0, 0, size, size, size, size, part=SETTING)
    names = [(trace.row(ROW_OBJECT, content), 0)]
    return trace.kind(USE, trace.stated(USE, TENSOR, 0, names=names))


def with_a_descriptor():
    """The main thread makes a descriptor and uses it. There is also a quiet thread."""
    trace = Trace()
    main, quiet = trace.lane(), trace.lane()
    create(main)
    shape(main, 1)
    use(main, kind=stated_use(trace, 1))
    return trace, main, quiet


def test_after_a_gap_a_shape_is_that_of_the_calls_kind_or_unknown(work):
    trace, main, quiet = with_a_descriptor()
    trace.lose(main, 9000, **{SET: 2})
    use(quiet, at=5000)
    use(quiet, at=6000, kind=stated_use(trace, 2))
    use(main)
    use(main, kind=stated_use(trace, 3))
    trace.write(work.traces)
    assert sizes_used(work) == [1, None, 2, None, 3]


def test_a_descriptor_that_was_made_after_the_gap_is_known(work):
    trace, main, _ = with_a_descriptor()
    trace.lose(main, 9000, **{DESTROY: 1})
    create(main)
    shape(main, 4)
    use(main)
    trace.write(work.traces)
    assert sizes_used(work) == [1, 4]


def test_a_descriptor_that_was_made_in_the_gap_may_have_been_set_by_another_thread(work):
    trace, main, quiet = with_a_descriptor()
    trace.lose(main, 9000, **{SET: 9})
    create(quiet, at=5000)
    shape(quiet, 5)
    use(quiet)
    trace.write(work.traces)
    assert sizes_used(work) == [1, None]


@pytest.mark.parametrize(("destroyed_at", "is_accused"), [(1000, False), (9100, True)])
def test_a_destroyed_handle_may_have_been_made_again_in_the_gap(work, destroyed_at, is_accused):
    trace, main, quiet = with_a_descriptor()
    main.time = 2000
    trace.lose(main, 9000, **{CREATE: 1})
    quiet.call(DESTROY, TENSOR, at=destroyed_at)
    shape(quiet, -1, status=BAD_PARAM, at=9500)
    trace.write(work.traces)
    assert ("invalid-handle" in diagnosis(work)) == is_accused


@pytest.mark.parametrize("has_gap", [True, False])
def test_a_descriptor_is_not_called_unset_when_its_setter_may_be_dropped(work, has_gap):
    trace, main, quiet = with_a_descriptor()
    create(main)
    if has_gap:
        trace.lose(main, 9000, **{SET: 1})
    use(quiet, at=5000, status=BAD_PARAM)
    trace.write(work.traces)
    assert ("never set" in diagnosis(work)) != has_gap


def test_a_setter_on_the_short_path_leaves_no_stale_shape(work):
    trace, main, _ = with_a_descriptor()
    trace.short_from = main.time
    main.repeat(stated_use(trace, 2))
    trace.write(work.traces)
    assert sizes_used(work) == [1, 2]


def test_rows_that_name_themselves_or_nothing_do_no_harm(work):
    trace = Trace()
    lane, trace.short_from = trace.lane(), 0
    holder = trace.row(ROW_OBJECT, trace.stated(SET, TENSOR, 0, 0, 5, 5, 5, 5, part=SETTING, names=[(1, 0), (99, 0)]))
    lane.repeat(trace.kind(USE, trace.stated(USE, TENSOR, 0, names=[(holder, 0)]), parent=2))
    lane.repeat(trace.kind(USE, trace.stated(USE, TENSOR, 0, names=[(3, 0)])))
    lane.repeat(holder)
    trace.write(work.traces)
    assert sizes_used(work) == [5, None] and "damaged" in work.gputrace("summary").stderr


def test_a_copy_is_not_called_pageable_when_its_buffer_may_be_dropped(work):
    trace = Trace()
    main, quiet = trace.lane(), trace.lane()
    main.call("cudaMalloc", 0x7FF0, 4096, outputs=pointer(BUFFER))
    trace.lose(main, 9000, cudaMallocHost=1, cudaFreeHost=1)
    quiet.call("cudaMemcpyAsync", BUFFER, 0x9000, 100, 1, 0, at=5000)
    quiet.call("cudaMemcpyAsync", BUFFER, 0x9000, 7, 1, 0, at=9500)
    trace.write(work.traces)
    assert work.json("memory")[0]["pageable_copies"]["bytes"] == 7


def polled():
    """A thread that polls has lost all its calls from the start on, so the dropped period covers the head too."""
    trace = Trace()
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
    trace = Trace()
    main, quiet = trace.lane(), trace.lane()
    quiet.event(PUSH, b"waiting", at=10)
    main.call("cudaSetDevice", 0, at=100)
    trace.lose(main, 9000, cudaSetDevice=1)
    quiet.event(POP, at=10010)
    trace.write(work.traces)
    assert ranges(work) == {"waiting": "10000"}


def test_a_started_range_whose_end_may_be_dropped_names_no_later_work(work):
    trace = Trace()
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
    trace = Trace(pid=100 + 10 * rank, env={"RANK": rank})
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
    trace = Trace()
    trace.ending = KILLED
    trace.lane().call("cudaSetDevice", 0)
    trace.lost_calls = 1
    trace.write(work.traces)
    report = " ".join(work.gputrace("crash", status=(0, 1)).stdout.split())
    assert "by SIGKILL. The trace lost 1 call, so whether one was in flight is unknown." in report
