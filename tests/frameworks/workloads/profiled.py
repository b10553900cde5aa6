"""Trains before, under and after torch.profiler, and prints the convolution kernels that it saw as JSON."""

import json

from torch.profiler import ProfilerActivity, profile
from train import make_batch, make_model, make_optimizer, train_step


def main():
    model = make_model().cuda()
    optimizer = make_optimizer(model)
    images, labels = (tensor.cuda() for tensor in make_batch())

    def step():
        train_step(model, optimizer, images, labels).item()

    step()
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        step()
        step()
    step()
    rows = profiler.key_averages()
    print(json.dumps({row.key: row.count for row in rows if "gpusim::conv" in row.key}, sort_keys=True))


if __name__ == "__main__":
    main()
