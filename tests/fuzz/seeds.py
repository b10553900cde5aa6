"""Takes real traces apart into the pieces that reader_fuzz.c assembles: seeds.py FOLDER [TRACE...]."""

import ctypes
import lzma
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from recordings import Profile, write_nsight

NOTE, CRASH, HEAD, RING, EXCERPT, TABLE, LANE, HEADER, DAMAGE, CUT, MODULE, OUTBOX, LANE_HEAD = range(13)
CARRIED, ARCHIVED, TOTALS, WORK, SERIES = range(13, 18)
RECORDING = 255
SLOT, BLOCK_HEADER, HEADER_SIZE, COMMANDS = 64 << 10, 72, 416, 29
NEWEST_POSITION, EVENTS_START = 96, {1: 128, 2: 640, 3: 13440}  # In a lane's slot, by format.
LONGEST_BODY, LONGEST_SHORT_BODY, LONGEST_SHORT_NOTE = 24000, 3000, 700
SAMPLES = Path(__file__).resolve().parents[1] / "samples"


def blocks(data):
    """Yields the kind, origin, body and times of each block, wherever it starts."""
    for match in re.finditer(b"\xf7blk", data):
        kind, stored, size, times = struct.unpack_from("<4xI8x3I", data, match.start())
        start = match.start() + BLOCK_HEADER
        body = ctypes.create_string_buffer(data[start : start + stored], size)
        if stored != size:
            ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(data[start : start + stored], body, stored, size)
        yield kind, data[start - 40 : start], body.raw, data[start + stored : start + stored + times]


def events(origin, body, times, longest):
    times = times[-longest // 4 :]
    return origin + struct.pack("<H", len(times)) + body[:longest] + times


def small_module():
    """The bytes and the build id of a library with debug information, and an address in it."""
    source = "static inline int inner(int *p) { return *p; } int outer(int *p) { return inner(p) + 1; }"
    flags = ["-xc", "-", "-g", "-O1", "-shared", "-nostdlib", "-Wl,--build-id=0x0123,-z,noseparate-code,-z,norelro"]
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run(["gcc", *flags, "-o", file.name], input=source.encode(), check=True)
        symbols = subprocess.run(["nm", file.name], text=True, capture_output=True).stdout
        return Path(file.name).read_bytes(), int(re.search(r"(\w+) T outer", symbols)[1], 16)


def pieces(data, longest):
    yield HEADER, data[:HEADER_SIZE]
    for _, _, body, _ in blocks(data[4096:SLOT]):
        module, address = small_module()
        yield MODULE, module
        yield (
            CRASH,
            re.sub(b"module=", f"module=0123 ./module.so\0frame=0 {address} 1\0module=".encode(), body, count=1),
        )
    streams, events_start, is_old = {}, EVENTS_START[data[8]], data[8] < 3
    for start in range(SLOT, len(data), SLOT):
        kind, index = struct.unpack_from("<4xIQ", data, start)
        slot = data[start : start + SLOT]
        if kind in (1, 7 if is_old else 5):
            size, times = struct.unpack_from("<II", slot, 56)
            piece = events(slot[16:56], slot[events_start : events_start + size], slot[SLOT - times :], longest)
            if kind == 1:
                yield LANE, piece
                if not is_old and any(slot[NEWEST_POSITION : NEWEST_POSITION + 8]):
                    yield LANE_HEAD, slot[NEWEST_POSITION:events_start]
            yield OUTBOX, piece  # as when a kill comes just after the copying
        elif kind == 6 and not is_old:
            yield TABLE, slot[16:].rstrip(b"\0") + bytes(1)
        else:
            streams.setdefault(kind, []).append((index, slot[16:]))
    for stream, slots in streams.items():
        found = list(blocks(b"".join(payload for _, payload in sorted(slots))))
        last_of_each_kind = {block[0]: block for block in found[2:]}.values()
        for kind, origin, body, times in found if stream == 2 else [*found[:2], *last_of_each_kind]:
            if kind == 2:
                piece = {2: EXCERPT, 3: HEAD, 4: RING, 5: CARRIED, 6: ARCHIVED}[stream]
                yield piece, events(origin, body, times, longest)
            else:
                yield {1: NOTE, 3: TOTALS, 4: WORK, 5: SERIES}[kind], body
    yield DAMAGE, bytes([0, 0, 1, 0])


def short_pieces(data):
    """Many times quicker to run: few events, no long notes, and none of the machine's libraries to look into."""
    for kind, piece in pieces(data, LONGEST_SHORT_BODY):
        if kind != NOTE or len(piece) <= LONGEST_SHORT_NOTE:
            yield kind, re.sub(rb"module=\w{16,} /", b"module=- absent/", piece)


def recordings():
    profile = Profile(rank=0)
    shapes = {"Input Dims": [[8, 4], [4, 2]], "Input type": ["float", "float"], "Input Strides": [[4, 1], [2, 1]]}
    with profile.function("/home/user/train.py(3): main"):
        with profile.scope("aten::mm", "cpu_op", **shapes, **{"Call stack": "torch/a.py(1): f;train.py(2): g"}):
            profile.launch()
        with profile.scope("nccl:all_reduce", **shapes):
            profile.launch("ncclKernel")
        profile.train(3, loading=2000, launches=1)
    yield "json", "".join(profile.text().split("\n")).encode()
    with tempfile.TemporaryDirectory() as scratch:
        yield "sqlite", write_nsight(Path(scratch, "run.sqlite"), [profile]).read_bytes()


def write_seeds(folder, traces=()):
    for name, data in recordings():
        for command in range(COMMANDS):
            (folder / f"{name}.{command}").write_bytes(bytes([command, RECORDING]) + data)
    for trace in [*sorted(SAMPLES.glob("*.gtrace.xz")), *traces]:
        data = lzma.decompress(trace.read_bytes()) if trace.suffix == ".xz" else trace.read_bytes()
        for name, chosen in (("long", pieces(data, LONGEST_BODY)), ("short", short_pieces(data))):
            seed = b"".join(struct.pack("<BH", kind, len(piece)) + piece for kind, piece in chosen)
            for command in range(COMMANDS):
                (folder / f"{trace.name}.{name}.{command}").write_bytes(bytes([command]) + seed)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
