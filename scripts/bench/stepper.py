"""Trains a few steps for each line of input, and answers with the wall and CPU seconds of each.

It runs under PyTorch's Python. Its arguments are the model, the core for the tracer's own threads, and "profiler" or
"stacks" for steps under torch.profiler.
"""

import contextlib
import importlib
import os
import sys
import time
import warnings
from pathlib import Path

models, profiler = importlib.import_module("models"), importlib.import_module("torch.profiler")

warnings.filterwarnings("ignore", ".*Profiler clears events")
model, spare_core, peer = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
training = models.MODELS[model]()
for line in sys.stdin:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            if (thread / "comm").read_text() == "gputrace\n":
                os.sched_setaffinity(int(thread.name), {spare_core})
    with profiler.profile(with_stack=peer == ["stacks"]) if peer else contextlib.nullcontext():
        # The others' turns have emptied the caches, and the last level takes many steps to fill again.
        for _ in range(int(line)):
            models.step(*training)
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(int(line)):
            models.step(*training)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(wall / int(line), cpu / int(line), flush=True)
