"""Measures gputrace beside its peers. Run it as `make bench`, or `make bench BENCH=calls` for one group."""

import sys
import tempfile
from pathlib import Path

from bench import calls, importing, pytorch, reader
from bench.measure import Bench

GROUPS = {"calls": calls.measure, "pytorch": pytorch.measure, "reader": reader.measure, "import": importing.measure}

chosen = sys.argv[1:] or list(GROUPS)
if not set(chosen) <= set(GROUPS):
    sys.exit(f"the groups are: {' '.join(GROUPS)}")
with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder))
    for group in chosen:
        GROUPS[group](bench)
print(f"Targets missed: {bench.missed}")
