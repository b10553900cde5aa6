"""Writes traces of format 1 byte by byte, for what the samples do not have."""

import struct
from pathlib import Path

from synthetic import checksum, number, payload, table

SLOT = 64 << 10
PAYLOAD = SLOT - 16
NOTES, HEAD, RING, CARRY = 2, 3, 4, 5
RETURN, UNWOUND, THREAD, DEVICE, RESUMED, NAMED, ACTIVITY, CALL = 1, 2, 3, 4, 5, 6, 9, 64
EXIT, SIGNAL = 1, 2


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

    def event(self, tag, data=b"", at=None):
        at = self.time + 10 if at is None else at
        self.body += struct.pack("<HH", tag, len(data)) + data
        self.times = number(at - self.time)[::-1] + self.times
        self.time = at

    def begin(self, function, *arguments, at=None):
        self.event(CALL + self.trace.function(function), payload(*arguments), at)
        self.serial += 1

    def end(self, status=0, *outputs, at=None):
        self.event(RETURN, payload(status, *outputs) if status or outputs else b"", at)

    def call(self, function, *arguments, status=0, outputs=(), at=None, lasts=10):
        self.begin(function, *arguments, at=at)
        self.end(status, *outputs, at=self.time + lasts)

    def resume(self, function, start, serial, *arguments):
        data = payload(self.trace.function(function), self.trace.start + start, serial, *arguments)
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
        return (head.ljust(128, b"\0") + self.body).ljust(SLOT - len(self.times), b"\0") + self.times


class Trace:
    """One process, whose ticks are nanoseconds."""

    def __init__(self, pid=100, start=10**9, realtime=None, env=None, **identity):
        self.pid, self.start, self.realtime = pid, start, 10**18 + start if realtime is None else realtime
        self.streams = dict.fromkeys((NOTES, HEAD, RING, CARRY), b"")
        self.functions, self.types, self.lanes = {}, set(), []
        self.dropped_calls = self.lost_calls = 0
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

    def carried(self):
        """A lane to flush to CARRY."""
        return Lane(self, 0, 0)

    def drop(self, function, calls, errors=0, ticks=0):
        self.dropped_calls += calls
        self.streams[CARRY] += block(3, struct.pack("<5Q", self.function(function), calls, errors, ticks, ticks))

    def header(self):
        fixed = struct.pack("<8sII3Q", b"GTRACE\r\n", 1, self.pid, self.start, self.start, self.realtime)
        end = self.start + max((lane.time for lane in self.lanes), default=0) + self.lingers
        sizes = [len(self.streams[stream]) for stream in (NOTES, HEAD, RING)]
        retention = (0, 0, len(self.streams[CARRY]), self.dropped_calls, self.start, self.start, 0)
        rest = struct.pack("<5Q7Q56x2IIi2Q", end, end, *sizes, *retention, 0, 0, *self.ending, end, self.lost_calls)
        return fixed + checksum(fixed) + rest

    def bytes(self):
        slots = [self.header()]
        for kind, data in self.streams.items():
            for index, at in enumerate(range(0, len(data), PAYLOAD)):
                slots.append(struct.pack("<IIQ", 0x746F6C73, kind, index) + data[at : at + PAYLOAD])
        slots += [lane.slot() for lane in self.lanes]
        return b"".join(slot.ljust(SLOT, b"\0") for slot in slots)

    def write(self, folder):
        Path(folder).mkdir(exist_ok=True)
        path = Path(folder) / f"app.node.{self.pid}.{self.start}.gtrace"
        path.write_bytes(self.bytes())
        return path
