"""Writes traces byte by byte from docs/trace-format.md, for what a running program cannot produce on demand."""

import ctypes
import functools
import struct
from pathlib import Path

from harness import ROOT

SLOT = 64 << 10
PAYLOAD = SLOT - 16
NOTES, HEAD, RING, TABLE = 2, 3, 4, 6
RETURN, UNWOUND, THREAD, DEVICE, RESUMED, NAMED, ACTIVITY, CALL = 1, 2, 3, 4, 5, 6, 9, 64
KIND, IDS, PAUSED, DELAY, REPEAT = 8, 16, 18, 24, 63
ROW_CALL, ROW_FAILURE, ROW_OBJECT = 1, 3, 5
LANE_HEAD = 128 + 4096 + 9216
EXIT, SIGNAL = 1, 2


@functools.cache
def hasher():
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype, function.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    return function


def checksum(data):
    return struct.pack("<Q", hasher()(data, len(data)))


@functools.cache
def table(name):
    """The newest row of each function or type."""
    return {row.split(";")[0]: row for row in (ROOT / f"common/api/{name}.txt").read_text().splitlines()}


def number(value):
    value &= 2**64 - 1
    if value >> 56:
        return b"\0" + struct.pack("<Q", value)
    length = max(1, -(-value.bit_length() // 7))
    return ((2 * value + 1) << (length - 1)).to_bytes(length, "little")


def payload(*items):
    """Each item is a number, or bytes that get their size in front."""
    return b"".join(number(len(item) + 1) + item if isinstance(item, bytes) else number(item) for item in items)


def block(kind, body, times=b"", origin=(0, 0, 0, 0, 0, -1)):
    rest = struct.pack("<4I3Q2IiI", len(body), len(body), len(times), 0, *origin, 0) + body + times
    return struct.pack("<II", 0x6B6C62F7, kind) + checksum(rest) + rest


class Lane:
    """The events of one thread. Times are nanoseconds since the start of the process."""

    def __init__(self, trace, index, tid):
        self.trace, self.index, self.tid = trace, index, tid
        self.sequence = self.serial = self.time = 0
        self.restart()

    def restart(self):
        self.origin = (self.sequence, self.trace.start + self.time, self.serial, self.index, self.tid, -1)
        self.body = self.times = b""
        self.next_id = None

    def event(self, tag, data=b"", at=None):
        at = self.time + 10 if at is None else at
        self.body += struct.pack("<HH", tag, len(data)) + data
        self.times = number(at - self.time)[::-1] + self.times
        self.time = at

    def take_id(self):
        """Calls are numbered in the order in which they are written."""
        self.trace.last_id += 1
        if self.next_id != self.trace.last_id:
            self.event(IDS, payload(self.trace.last_id), self.time)
        self.next_id, self.serial = self.trace.last_id + 1, self.serial + 1

    def begin(self, function, *arguments, at=None, kind=None):
        self.take_id()
        self.event(CALL + self.trace.function(function), payload(*arguments), at)
        if kind:
            self.event(KIND, payload(2 * kind), self.time)

    def repeat(self, kind, lasts=10):
        self.take_id()
        self.body += struct.pack("<HH3I", REPEAT, 12, 2 * kind, 20, lasts)
        self.time += 20

    def end(self, status=0, *outputs, at=None):
        self.event(RETURN, payload(status, *outputs) if status or outputs else b"", at)

    def call(self, function, *arguments, status=0, outputs=(), at=None, lasts=10, kind=None):
        self.begin(function, *arguments, at=at, kind=kind)
        self.end(status, *outputs, at=self.time + lasts)

    def resume(self, function, start, serial, *arguments):
        data = payload(self.trace.function(function), self.trace.start + start, serial, serial + 1, *arguments)
        self.event(RESUMED, data, self.time)

    def flush(self, stream=HEAD):
        """A stream of None drops the block, as the size cap does."""
        if stream:
            self.trace.streams[stream] += block(2, self.body, self.times, self.origin)
        self.sequence += 1
        self.restart()

    def slot(self):
        committed = len(self.body) | len(self.times) << 32
        head = struct.pack("<IIQ3Q2IiI2Q", 0x746F6C73, 1, self.index, *self.origin, 0, committed, self.serial)
        return (head.ljust(LANE_HEAD, b"\0") + self.body).ljust(SLOT - len(self.times), b"\0") + self.times


class Trace:
    """One process, whose ticks are nanoseconds."""

    def __init__(self, pid=100, start=10**9, realtime=None, env=None, **identity):
        self.pid, self.start, self.realtime = pid, start, 10**18 + start if realtime is None else realtime
        self.streams = dict.fromkeys((NOTES, HEAD, RING), b"")
        self.functions, self.types, self.lanes, self.rows = {}, set(), [], []
        self.dropped_calls = self.lost_calls = self.last_id = 0
        self.gaps, self.short_from = [], None
        self.ending, self.lingers = (EXIT, 0), 1  # How it ends, and how long after its last event.
        defaults = {"host": "node", "boot_id": "boot", "run": "run", "program": "app", "arg": ["app"]}
        self.note("process", **defaults | identity, env=[f"{name}={value}" for name, value in (env or {}).items()])

    def note(self, kind, at=0, **fields):
        """A list gives a repeated field."""
        body = f"kind={kind}\0".encode()
        for key, values in fields.items():
            for value in values if isinstance(values, list) else [values]:
                body += f"{key}=".encode() + (value if isinstance(value, bytes) else str(value).encode()) + b"\0"
        self.streams[NOTES] += block(1, body, origin=(0, self.start + at, 0, 0, self.pid, -1))

    def describe_types(self, row):
        for name in set(row.replace(";", ",").split(",")) & set(table("types")) - self.types:
            self.types.add(name)
            self.note("type", row=table("types")[name])
            self.describe_types(table("types")[name])

    def function(self, name):
        if name not in self.functions:
            self.functions[name] = len(self.functions)
            self.describe_types(table("functions")[name])
            not_ready = {"not_ready": 600} if name.endswith("Query") else {}
            self.note("function", id=self.functions[name], row=table("functions")[name], version=1300, **not_ready)
        return self.functions[name]

    def lane(self, tid=None):
        self.lanes.append(Lane(self, len(self.lanes), tid or self.pid + len(self.lanes)))
        return self.lanes[-1]

    def row(self, sort, data):
        """Returns its number."""
        data += bytes(-len(data) % 8)
        self.rows.append(struct.pack("<HHI", 8 + len(data), sort, len(self.rows) + 1) + data)
        return len(self.rows)

    def stated(self, function, *arguments, part=0, names=()):
        """`names` has the row and the parameter of each descriptor."""
        children = [number for row, parameter in names for number in (row, parameter, 0)]
        return payload(self.function(function), part, 0, 0, 0, payload(*arguments), 0, 0, *children, 0)

    def kind(self, function, stated=b"", calls=0, ticks=0, parent=0, status=0, sort=ROW_CALL):
        named = self.function(function) + 1
        fields = calls, ticks, parent, status, named, named, len(stated)
        return self.row(sort, struct.pack("<Q8xQ104xI8xI4x2H4xH10x", *fields) + stated)

    def drop(self, function, calls, errors=0, ticks=0):
        self.dropped_calls += calls
        kind = self.kind(function, calls=calls, ticks=ticks)
        if errors:
            self.kind(function, calls=errors, parent=kind, status=1, sort=ROW_FAILURE)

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

    def header(self):
        fixed = struct.pack("<8sII3Q", b"GTRACE\r\n", 3, self.pid, self.start, self.start, self.realtime)
        end = self.start + max((lane.time for lane in self.lanes), default=0) + self.lingers
        notes, head, ring = (len(self.streams[stream]) for stream in (NOTES, HEAD, RING))
        starts, ends = zip(*self.gaps or [(self.start, self.start) if self.dropped_calls else (0, 0)], strict=True)
        short = 0 if self.short_from is None else self.start + self.short_from
        dropped = self.dropped_calls, min(starts), max(ends)
        rest = struct.pack(
            "<10Q8xIi2Q", end, end, notes, head, 0, ring, *dropped, short, *self.ending, end, self.lost_calls
        )
        return fixed + checksum(fixed) + rest

    def table_slots(self):
        slots = []
        for row in self.rows:
            if not slots or len(slots[-1]) + len(row) > SLOT:
                slots.append(struct.pack("<IIQ", 0x746F6C73, TABLE, len(slots)))
            slots[-1] += row
        return slots

    def bytes(self):
        slots = [self.header()]
        for kind, data in self.streams.items():
            for index, at in enumerate(range(0, len(data), PAYLOAD)):
                slots.append(struct.pack("<IIQ", 0x746F6C73, kind, index) + data[at : at + PAYLOAD])
        slots += [*self.table_slots(), *(lane.slot() for lane in self.lanes)]
        return b"".join(slot.ljust(SLOT, b"\0") for slot in slots)

    def write(self, folder):
        Path(folder).mkdir(exist_ok=True)
        path = Path(folder) / f"app.node.{self.pid}.{self.start}.gtrace"
        path.write_bytes(self.bytes())
        return path
