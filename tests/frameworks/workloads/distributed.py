"""Data-parallel training over NCCL, for torchrun. Each rank uses the device of its local rank."""

import argparse
import os
import time

import torch
import torch.distributed as dist
from train import make_batch, make_model, make_optimizer, train_step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--slow-rank", type=int, help="this rank pauses before each step")
    parser.add_argument("--pause", type=float, default=0.3, help="seconds")
    options = parser.parse_args()

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(make_model().cuda())
    optimizer = make_optimizer(model)
    images, labels = (tensor.cuda() for tensor in make_batch())
    for _ in range(options.steps):
        if dist.get_rank() == options.slow_rank:
            time.sleep(options.pause)
        train_step(model, optimizer, images, labels).item()

    total = torch.tensor([dist.get_rank()]).cuda()
    dist.all_reduce(total)
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks, whose numbers add up to {total.item()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
