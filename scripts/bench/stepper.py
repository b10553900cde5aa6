"""Trains a few steps for each line of input, and answers with the CPU seconds of each, over all its threads.

It runs under PyTorch's Python. Its arguments are the model, and "profiler" or "stacks" for steps under torch.profiler.
"""

import contextlib
import importlib
import sys
import time
import warnings

models, profiler = importlib.import_module("models"), importlib.import_module("torch.profiler")

warnings.filterwarnings("ignore", ".*Profiler clears events")
model, peer = sys.argv[1], sys.argv[2:]
training = models.MODELS[model]()
for line in sys.stdin:
    with profiler.profile(with_stack=peer == ["stacks"]) if peer else contextlib.nullcontext():
        # The others' turns have emptied the caches, and the last level takes many steps to fill again.
        for _ in range(2):
            start = time.process_time()
            for _ in range(int(line)):
                models.step(*training)
            cpu = time.process_time() - start
    print(cpu / int(line), flush=True)
