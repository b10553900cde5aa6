"""Trains a few steps for each line of input, and answers with the CPU seconds of each. Runs under PyTorch's Python."""

import importlib
import sys
import time

train = importlib.import_module("train")

model = train.make_model().cuda()
optimizer = train.make_optimizer(model)
images, labels = train.make_batch()
for line in sys.stdin:
    start = time.process_time()
    for _ in range(int(line)):
        train.train_step(model, optimizer, images.cuda(non_blocking=True), labels.cuda(non_blocking=True)).item()
    print((time.process_time() - start) / int(line), flush=True)
