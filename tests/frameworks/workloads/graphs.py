"""Captures a training step in a CUDA graph, and replays it."""

import torch
from train import make_batch, make_model, make_optimizer, train_step

REPLAYS = 4


def main():
    model = make_model().cuda()
    optimizer = make_optimizer(model)
    images, labels = (tensor.cuda() for tensor in make_batch())

    # Handles and plans are made by a first step outside the capture.
    with torch.cuda.stream(torch.cuda.Stream()):
        train_step(model, optimizer, images, labels)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = train_step(model, optimizer, images, labels)
    for _ in range(REPLAYS):
        graph.replay()
    print(f"{REPLAYS} replays, last loss {loss.item()}")


if __name__ == "__main__":
    main()
