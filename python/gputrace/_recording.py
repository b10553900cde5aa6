"""The trace that this process is writing, and the switch that pauses it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import warnings
from typing import Iterator, NamedTuple

from ._reader import TraceWarning

# Of struct file_header, in common/format.h.
MAGIC = b"GTRACE\r\n"
PID_OFFSET = 12
PAUSED_OFFSET = 132


class OwnTrace(NamedTuple):
    path: str
    paused: ctypes.c_uint32  # The word that the shim reads before each call, and that `gputrace pause` sets.


def mapped_files() -> Iterator[tuple[int, str]]:
    """The address and the path of each file whose start is mapped."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            addresses, _, offset, _, _, *path = line.rstrip(b"\n").split(maxsplit=5)
            if path and int(offset, 16) == 0:
                yield int(addresses.partition(b"-")[0], 16), os.fsdecode(path[0])


def is_traced() -> bool:
    return any(os.path.basename(path).startswith("libgputrace.so") for _, path in mapped_files())


def own_trace() -> OwnTrace | None:
    """None until a traced process has loaded a GPU library."""
    for address, path in mapped_files():
        if (
            path.endswith(".gtrace")
            and ctypes.string_at(address, len(MAGIC)) == MAGIC
            and ctypes.c_uint32.from_address(address + PID_OFFSET).value == os.getpid()
        ):
            return OwnTrace(path, ctypes.c_uint32.from_address(address + PAUSED_OFFSET))
    return None


def pause_switch() -> ctypes.c_uint32 | None:
    trace = own_trace()
    if not trace and os.environ.get("GPUTRACE_PAUSED") and is_traced():
        # Asking for the driver's library starts the trace, and does not initialise CUDA.
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcuda.so.1")
        trace = own_trace()
        if not trace:
            warnings.warn("gputrace: this process has no trace yet, so it stays paused", TraceWarning, stacklevel=5)
    return trace.paused if trace else None


class OpenBlocks:
    """Blocks may nest, and overlap in threads. The last one to end puts back what the first one found."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.resumed = False

    def enter(self) -> None:
        with self.lock:
            paused = pause_switch()
            self.count += 1
            if paused is not None and paused.value:
                paused.value = 0
                self.resumed = True

    def leave(self) -> None:
        with self.lock:
            self.count -= 1
            if self.count == 0 and self.resumed:
                self.resumed = False
                trace = own_trace()
                if trace:
                    trace.paused.value = 1


open_blocks = OpenBlocks()


@contextlib.contextmanager
def record() -> Iterator[None]:
    """Records this process for the length of a block, in a job that is paused. In any other it does nothing."""
    open_blocks.enter()
    try:
        yield
    finally:
        open_blocks.leave()
