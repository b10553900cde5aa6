"""How fast torch.profiler's files are read, beside HolisticTraceAnalysis."""

import json
import re
import shutil
import statistics
from pathlib import Path

from fetch import fetch

from .measure import READER, Bench, Command, alternate
from .steppers import PLAIN

MIB = 1 << 20
LARGE, SHARED = 10**9, 10**8
# With stacks and shapes, as people record. The peer needs the profiler's steps and a rank.
RECORD = """import torch
from torch import nn
net = nn.Sequential(*(nn.TransformerEncoderLayer(64, 4, 256, batch_first=True) for _ in range(4))).cuda()
optimizer, x = torch.optim.AdamW(net.parameters()), torch.empty(8, 32, 64, device="cuda")
always = lambda step: torch.profiler.ProfilerAction.RECORD
with torch.profiler.profile(with_stack=True, record_shapes=True, schedule=always) as p:
    for _ in range(10):
        net(x).sum().backward(), optimizer.step(), optimizer.zero_grad(), torch.cuda.synchronize(), p.step()
p.export_chrome_trace("seed.json")
"""
PEER = """from hta.trace_analysis import TraceAnalysis
import logging
logging.disable()
print(TraceAnalysis(trace_dir="shared").get_temporal_breakdown(visualize=False))
"""
NUMBERS = re.compile(r'("ts": |"correlation": |"External id": |"Sequence number": |ProfilerStep#)(\d+)')


def repeat(seed: Path, path: Path, size: int) -> None:
    """The profiler's own text again and again, each time later and with other ids."""
    text = seed.read_text()
    events = [each for each in json.loads(text)["traceEvents"] if each["ph"] == "X"]
    period = int(max(each["ts"] + each["dur"] for each in events) - min(each["ts"] for each in events)) + 1
    start = text.index("[", text.index('"traceEvents"')) + 1
    body = text[start : text.rindex("]")].rstrip()
    pieces = NUMBERS.split(body)
    with path.open("w") as file:
        file.write('{"distributedInfo": {"rank": 0},' + text[text.index("{") + 1 : start])
        for turn in range(size // len(body) + 1):
            shifted = pieces.copy()
            shifted[2::3] = [str(int(number) + turn * period) for number in pieces[2::3]]
            file.write("," * bool(turn) + "".join(shifted))
        file.write("]}")


def measure(bench: Bench) -> None:
    bench.run([fetch("torch") / "bin/python", "-W", "ignore", "-c", RECORD], PLAIN)
    seed, large, shared = (bench.folder / name for name in ("seed.json", "large.json", "shared/rank0.json"))
    repeat(seed, large, LARGE)
    shutil.rmtree(bench.traces, ignore_errors=True)
    usage = bench.run([READER, "import", large])
    rate = large.stat().st_size / 1e6 / usage.cpu
    large.unlink()
    figure = f"{rate:.0f} MB/s, {usage.peak_bytes / MIB:.0f} MiB"
    bench.report("import of 1 GB of JSON", figure, "100 MB/s, 512 MiB", rate >= 100 and usage.peak_bytes < 512 * MIB)

    shared.parent.mkdir()
    repeat(seed, shared, SHARED)
    ours: Command = [READER, "diagnose", shared]
    peer: Command = [fetch("hta") / "bin/python", "-W", "ignore", "-c", PEER]
    samples = alternate(3, {"ours": lambda: bench.run(ours).cpu, "peer": lambda: bench.run(peer).cpu})
    own, theirs = (statistics.median(samples[name]) for name in ("ours", "peer"))
    figure = f"{own:.2f} s, {theirs / own:.1f} times as fast as HTA's temporal breakdown"
    bench.report("diagnose on 100 MB of it", figure, "5 times", theirs >= 5 * own)
