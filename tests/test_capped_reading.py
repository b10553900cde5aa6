"""What the reader makes of a trace whose lanes have different gaps: it gives what is known, and invents nothing."""

import struct

import pytest
from synthetic import CARRY, HEAD, Trace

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
