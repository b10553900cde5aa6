"""Trains a small convolutional network, and prints what every run must agree on."""

import argparse
import sys
import time

import torch
from torch import nn

BATCH, CLASSES, WARM_UP_STEPS = 8, 10, 3


def make_model():
    def stage(inputs, outputs, stride):
        return [nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES)]
    return nn.Sequential(*stage(3, 16, 1), *stage(16, 32, 2), *stage(32, 64, 2), *head)


def make_batch(size=BATCH):
    return torch.randn(size, 3, 32, 32), torch.randint(CLASSES, (size,))


def make_optimizer(model):
    return torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


def train_step(model, optimizer, images, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss


def batches(steps, workers):
    if not workers:
        return [make_batch()] * steps
    data = torch.utils.data.TensorDataset(*make_batch(BATCH * steps))
    return torch.utils.data.DataLoader(data, BATCH, num_workers=workers, pin_memory=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--workers", type=int, default=0, help="data-loader processes")
    parser.add_argument("--autotune", action="store_true", help="let cuDNN search for algorithms")
    parser.add_argument("--time", action="store_true", help="print the median time per step on standard error")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = options.autotune
    model = make_model().cuda()
    optimizer = make_optimizer(model)
    losses, times = [], []
    for images, labels in batches(options.steps, options.workers):
        start = time.perf_counter_ns()
        loss = train_step(model, optimizer, images.cuda(non_blocking=True), labels.cuda(non_blocking=True))
        losses.append(loss.item())
        times.append(time.perf_counter_ns() - start)

    print(f"{len(losses)} steps on {torch.cuda.get_device_name()}, last loss {losses[-1]}")
    print(f"peak memory {torch.cuda.max_memory_allocated()}")
    if options.time:
        times = sorted(times[WARM_UP_STEPS:] or times)
        print(f"step_ns {times[len(times) // 2]}", file=sys.stderr)


if __name__ == "__main__":
    main()
