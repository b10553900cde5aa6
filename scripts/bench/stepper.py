"""Trains a few steps for each line of input, and answers with the CPU seconds of each. Runs under PyTorch's Python.

Its arguments are the model, and "profiler" or "stacks" for steps under torch.profiler.
"""

import contextlib
import importlib
import sys
import time

models, profiler = importlib.import_module("models"), importlib.import_module("torch.profiler")

model, peer = sys.argv[1], sys.argv[2:]
training = models.MODELS[model]()
for line in sys.stdin:
    with profiler.profile(with_stack=peer == ["stacks"]) if peer else contextlib.nullcontext():
        # The process that has just had a turn would start with warmer caches.
        for _ in range(int(line) // 4):
            models.step(*training)
        start = time.process_time()
        for _ in range(int(line)):
            models.step(*training)
        elapsed = time.process_time() - start
    print(elapsed / int(line), flush=True)
